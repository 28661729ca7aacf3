"""`session show`: the prompts and what came of them, without the steps."""

from dataclasses import asdict

from synapse.core.messages import Json
from synapse.core.result import Finding
from synapse.core.text import count, one_line, some
from synapse.runtime.resume import resume_flags
from synapse.transcript.transcript import RunEntry, Transcript, spent

EXPORT_VERSION = 1


def document(transcript: Transcript) -> Json:
    return {
        "version": EXPORT_VERSION,
        **vars(transcript.entry),
        "turns": transcript.turns,
        "usage": asdict(transcript.usage),
        "pending": transcript.pending and asdict(transcript.pending),
        "findings": list(map(asdict, transcript.findings)),
        "safeguards": asdict(transcript.runs[-1].run_record.safeguards)
        if transcript.runs
        else None,
        "runs": [
            {
                "prompt": run.prompt,
                "text": run.run_record.prompt,
                "rewound": run.is_rewound,
                "status": transcript.status_of(run),
                "mode": run.run_record.mode,
                "result": run.result and run.result.to_json(),
            }
            for run in transcript.runs
        ],
    }


def text(transcript: Transcript) -> str:
    entry = transcript.entry
    lines = [
        f"{entry.id}: {entry.status}, in {entry.workspace}",
        spent(transcript.turns, transcript.usage),
    ]
    for run in transcript.runs:
        lines += ["", f"{heading(run)}: {one_line(run.run_record.prompt)}".removesuffix(": ")]
        lines += [f"  {line}" for line in _outcome(transcript, run)]
    for finding in transcript.findings:
        lines += ["", f"Finding {finding_title(finding)}"]
        lines += [f"  {name}: {one_line(fact, 1000)}" for name, fact in finding_facts(finding)]
    if pending := transcript.pending:
        details = "\n".join(filter(None, (pending.summary, pending.preview))).split("\n")
        lines += ["", f"Waiting at {pending.tool}:", *(f"  | {line}" for line in details)]
        lines.append(f"Go on with: synapse resume {entry.id} {resume_flags(pending)}")
    return "\n".join(lines)


def heading(run: RunEntry) -> str:
    marks = {
        "resumed": not run.run_record.request,
        "dry run": run.run_record.safeguards.dry_run,
        "rolled back": run.result and run.result.rolled_back,
        "rewound": run.is_rewound,
    }
    return ", ".join([f"Prompt {run.prompt}", *(mark for mark in marks if marks[mark])])


def finding_title(finding: Finding) -> str:
    return f"{finding.id}, by {finding.agent}: {finding.disposition}" + (
        ", stale" if finding.stale else ""
    )


def finding_facts(finding: Finding) -> list[tuple[str, str]]:
    facts = {"text": finding.text, "evidence": finding.evidence, "reason": finding.reason}
    return [(name, fact) for name, fact in facts.items() if fact]


def _outcome(transcript: Transcript, run: RunEntry) -> list[str]:
    run_record, result = run.run_record, run.result
    turns = count(len(run.usages), "turn")
    lines = [
        f"{transcript.status_of(run)} after {turns} of {run_record.model}, in {run_record.mode}"
    ]
    if result:
        facts = {
            "error": result.error and not result.pending and result.error.message,
            "changed": some([change.path for change in result.changes], 10),
            "checks": some(
                [f"{check.command} (exit {check.exit_code})" for check in result.checks]
            ),
            "denied": some([denial.reason for denial in result.denials]),
            "answer": result.answer,
        }
        lines += [f"{name}: {one_line(str(fact), 400)}" for name, fact in facts.items() if fact]
    return lines
