"""`session show`: the prompts and what came of them, without the steps."""

from dataclasses import asdict

from synapse.core.messages import Json
from synapse.core.result import Finding
from synapse.core.text import count, one_line, some
from synapse.runtime.resume import flags_for
from synapse.transcript.transcript import RunEntry, Transcript, spent

EXPORT_VERSION = 1


def document(story: Transcript) -> Json:
    return {
        "version": EXPORT_VERSION,
        **vars(story.entry),
        "turns": story.turns,
        "usage": asdict(story.usage),
        "pending": story.pending and asdict(story.pending),
        "findings": list(map(asdict, story.findings)),
        "safeguards": asdict(story.runs[-1].began.safeguards) if story.runs else None,
        "runs": [
            {
                "prompt": run.prompt,
                "text": run.began.prompt,
                "rewound": run.is_rewound,
                "status": story.status_of(run),
                "mode": run.began.mode,
                "result": run.result and run.result.to_json(),
            }
            for run in story.runs
        ],
    }


def text(story: Transcript) -> str:
    entry = story.entry
    lines = [f"{entry.id}: {entry.status}, in {entry.workspace}", spent(story.turns, story.usage)]
    for run in story.runs:
        lines += ["", f"{heading(run)}: {one_line(run.began.prompt)}".removesuffix(": ")]
        lines += [f"  {line}" for line in _outcome(story, run)]
    for finding in story.findings:
        lines += ["", f"Finding {finding_title(finding)}"]
        lines += [f"  {name}: {one_line(fact, 1000)}" for name, fact in finding_facts(finding)]
    if pending := story.pending:
        details = "\n".join(filter(None, (pending.summary, pending.preview))).split("\n")
        lines += ["", f"Waiting at {pending.tool}:", *(f"  | {line}" for line in details)]
        lines.append(f"Go on with: synapse resume {entry.id} {flags_for(pending)}")
    return "\n".join(lines)


def heading(run: RunEntry) -> str:
    marks = {
        "resumed": not run.began.request,
        "dry run": run.began.safeguards.dry_run,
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


def _outcome(story: Transcript, run: RunEntry) -> list[str]:
    began, result = run.began, run.result
    turns = count(len(run.usages), "turn")
    lines = [f"{story.status_of(run)} after {turns} of {began.model}, in {began.mode}"]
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
