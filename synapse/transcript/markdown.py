"""Rendering a session as Markdown.

Whatever a user, a model or a tool wrote is put in a code span or fence, so it cannot act as markup.
"""

from synapse.core.proof_text import attempt_lines, doubt_lines
from synapse.core.result import Finding, RunResult
from synapse.core.text import code_span, escape_for_logs, fenced, format_count, one_line
from synapse.transcript.entries import (
    CallEntry,
    CheckEntry,
    DoubtEntry,
    MessageEntry,
    NoteEntry,
    RunEntry,
    Step,
    SubagentEntry,
    Transcript,
    format_usage,
)
from synapse.transcript.outline import finding_fields, finding_title, heading


def render(transcript: Transcript) -> str:
    """Return the whole session as a Markdown document."""
    entry = transcript.entry
    usage = format_usage(transcript.turns, transcript.usage)
    blocks = [
        f"# Session {code_span(entry.id)}",
        f"**{entry.status.capitalize()}** in {code_span(entry.workspace)}: {usage}.",
    ]
    for finding in transcript.findings:
        blocks += _finding_blocks(finding)
    for run in transcript.runs:
        blocks += _run_blocks(transcript, run)
    return escape_for_logs("\n\n".join(blocks)) + "\n"


def _finding_blocks(finding: Finding) -> list[str]:
    fields = "\n".join(f"{name}: {value}" for name, value in finding_fields(finding))
    return [f"**Finding** {code_span(finding_title(finding))}", fenced(fields)]


def _run_blocks(transcript: Transcript, run: RunEntry) -> list[str]:
    record = run.run_record
    blocks = [f"## {heading(run)}"]
    if record.prompt:
        blocks.append(fenced(record.prompt))
    model = code_span(f"{record.provider}:{record.model}")
    status = transcript.status_of(run).capitalize()
    usage = format_usage(len(run.usages), run.usage)
    blocks.append(f"**{status}** with {model} in {code_span(record.mode)}: {usage}.")
    if run.result:
        blocks += _result_blocks(run.result)
    blocks += _list_blocks("Attempts", [code_span(line) for line in attempt_lines(run.attempts)])
    if run.diffs:
        blocks.append("### Diff")
    for path, diff in run.diffs.items():
        blocks += [code_span(path), fenced(diff, "diff")]
    blocks.append("### Steps")
    for step in run.steps:
        blocks += _step_blocks(step)
    return blocks


def _result_blocks(result: RunResult) -> list[str]:
    blocks = []
    if result.error:
        blocks.append(fenced(result.error.message))
    if proof := result.describe_proof():
        blocks.append(f"**Verified**: {proof}.")
    lists = {
        "Doubts": [code_span(line) for line in doubt_lines(result.doubts)],
        "Changes": [f"{change.kind} {code_span(change.path)}" for change in result.changes],
        "Denials": [code_span(f"{denial.tool}: {denial.reason}") for denial in result.denials],
        "Warnings": [code_span(warning) for warning in result.warnings],
    }
    for title, items in lists.items():
        blocks += _list_blocks(title, items)
    return blocks


def _list_blocks(title: str, items: list[str]) -> list[str]:
    if not items:
        return []
    return [f"### {title}", "\n".join(f"- {item}" for item in items)]


def _step_blocks(step: Step) -> list[str]:
    match step:
        case MessageEntry():
            title = "**Answer**" if step.is_answer else "**Model**"
            return [title, fenced(step.text)]
        case CallEntry():
            return _call_blocks(step)
        case CheckEntry():
            return _check_blocks(step)
        case DoubtEntry():
            return ["**Doubt**", fenced(step.message)]
        case SubagentEntry():
            return _subagent_blocks(step)
        case NoteEntry():
            return [code_span(step.text)]


def _check_blocks(check: CheckEntry) -> list[str]:
    verdict = "passed"
    if check.exit_code:
        verdict = f"failed with exit code {check.exit_code}"
    if check.tests is not None:
        verdict += f", {format_count(check.tests, 'test')}"
    title = f"**{check.label.capitalize()}**"
    if check.tree == "hidden":
        return [f"{title}: {verdict}"]
    return [f"{title} {code_span(check.command)}: {verdict}", fenced(check.output)]


def _call_blocks(step: CallEntry) -> list[str]:
    blocks = [f"**Tool** {code_span(step.call.name)} {code_span(step.summary)}: {step.state}"]
    summary_was_shortened = one_line(step.summary, 1000) != step.summary
    if summary_was_shortened:
        blocks.append(fenced(step.summary))
    if step.diff:
        blocks.append(fenced(step.diff, "diff"))
    else:
        blocks.append(fenced(step.output))
    return blocks


def _subagent_blocks(subagent: SubagentEntry) -> list[str]:
    handle = code_span(subagent.handle)
    blocks = [f"**Sub-agent** {handle}: {code_span(subagent.status)}", fenced(subagent.task)]
    for step in subagent.run.steps:
        blocks += _step_blocks(step)
    blocks.append(f"**End of** {handle}")
    return blocks
