"""A session as Markdown. Whatever a user, a model or a tool wrote is fenced, so it stays text."""

from synapse.core.text import code_span, fenced, inert, one_line
from synapse.transcript.outline import finding_facts, finding_title, heading
from synapse.transcript.transcript import (
    CallEntry,
    CheckEntry,
    MessageEntry,
    NoteEntry,
    RunEntry,
    Step,
    SubagentEntry,
    Transcript,
    spent,
)


def render(transcript: Transcript) -> str:
    entry, cost = transcript.entry, spent(transcript.turns, transcript.usage)
    blocks = [
        f"# Session {code_span(entry.id)}",
        f"**{entry.status.capitalize()}** in {code_span(entry.workspace)}: {cost}.",
    ]
    for finding in transcript.findings:
        facts = "\n".join(f"{name}: {fact}" for name, fact in finding_facts(finding))
        blocks += [f"**Finding** {code_span(finding_title(finding))}", fenced(facts)]
    for run in transcript.runs:
        blocks += _run(transcript, run)
    return inert("\n\n".join(blocks)) + "\n"


def _run(transcript: Transcript, run: RunEntry) -> list[str]:
    run_record, result = run.run_record, run.result
    blocks = [f"## {heading(run)}", *([fenced(run_record.prompt)] if run_record.prompt else [])]
    model = code_span(f"{run_record.provider}:{run_record.model}")
    status = transcript.status_of(run).capitalize()
    cost = spent(len(run.usages), run.usage)
    blocks.append(f"**{status}** with {model} in {code_span(run_record.mode)}: {cost}.")
    if result and result.error:
        blocks.append(fenced(result.error.message))
    lists = {
        "Changes": [f"{each.kind} {code_span(each.path)}" for each in result.changes]
        if result
        else [],
        "Denials": [code_span(f"{each.tool}: {each.reason}") for each in result.denials]
        if result
        else [],
        "Warnings": list(map(code_span, result.warnings)) if result else [],
    }
    for title, items in lists.items():
        blocks += [f"### {title}", "\n".join(f"- {item}" for item in items)] if items else []
    blocks += ["### Diff"] if run.diffs else []
    for path, diff in run.diffs.items():
        blocks += [code_span(path), fenced(diff, "diff")]
    return [*blocks, "### Steps", *(block for step in run.steps for block in _step(step))]


def _step(step: Step) -> list[str]:
    match step:
        case MessageEntry():
            return ["**Answer**" if step.is_answer else "**Model**", fenced(step.text)]
        case CallEntry():
            body = fenced(step.diff, "diff") if step.diff else fenced(step.output)
            is_long = one_line(step.summary, 1000) != step.summary
            title = f"**Tool** {code_span(step.call.name)} {code_span(step.summary)}: {step.state}"
            return [title, *([fenced(step.summary)] if is_long else []), body]
        case CheckEntry():
            verdict = f"failed with exit code {step.exit_code}" if step.exit_code else "passed"
            return [f"**Check** {code_span(step.command)}: {verdict}", fenced(step.output)]
        case SubagentEntry():
            inner = [block for each in step.work.steps for block in _step(each)]
            title = f"**Sub-agent** {code_span(step.handle)}: {code_span(step.status)}"
            return [title, fenced(step.task), *inner, f"**End of** {code_span(step.handle)}"]
        case NoteEntry():
            return [code_span(step.text)]
