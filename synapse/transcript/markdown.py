"""A session as Markdown. Whatever a user, a model or a tool wrote is fenced, so it stays text."""

import re

from synapse.core.text import inert, one_line
from synapse.transcript.outline import finding_facts, finding_title, heading
from synapse.transcript.story import (
    Aside,
    Call,
    Check,
    Delegated,
    Said,
    Sitting,
    Step,
    Story,
    spent,
)


def render(story: Story) -> str:
    entry, cost = story.entry, spent(story.turns, story.usage)
    blocks = [
        f"# Session {_code(entry.id)}",
        f"**{entry.status.capitalize()}** in {_code(entry.workspace)}: {cost}.",
    ]
    for finding in story.findings:
        facts = "\n".join(f"{name}: {fact}" for name, fact in finding_facts(finding))
        blocks += [f"**Finding** {_code(finding_title(finding))}", _fenced(facts)]
    for run in story.runs:
        blocks += _run(story, run)
    return inert("\n\n".join(blocks)) + "\n"


def _run(story: Story, run: Sitting) -> list[str]:
    began, result = run.began, run.result
    blocks = [f"## {heading(run)}", *([_fenced(began.prompt)] if began.prompt else [])]
    model = _code(f"{began.provider}:{began.model}")
    status = story.status_of(run).capitalize()
    blocks.append(
        f"**{status}** with {model} in {_code(began.mode)}: {spent(len(run.usages), run.usage)}."
    )
    if result and result.error:
        blocks.append(_fenced(result.error.message))
    lists = {
        "Changes": [f"{change.kind} {_code(change.path)}" for change in result.changes]
        if result
        else [],
        "Denials": [_code(f"{each.tool}: {each.reason}") for each in result.denials]
        if result
        else [],
        "Warnings": list(map(_code, result.warnings)) if result else [],
    }
    for title, items in lists.items():
        blocks += [f"### {title}", "\n".join(f"- {item}" for item in items)] if items else []
    blocks += ["### Diff"] if run.diffs else []
    for path, diff in run.diffs.items():
        blocks += [_code(path), _fenced(diff, "diff")]
    return [*blocks, "### Steps", *(block for step in run.steps for block in _step(step))]


def _step(step: Step) -> list[str]:
    match step:
        case Said():
            return ["**Answer**" if step.is_answer else "**Model**", _fenced(step.text)]
        case Call():
            body = _fenced(step.diff, "diff") if step.diff else _fenced(step.output)
            is_long = one_line(step.summary, 1000) != step.summary
            title = f"**Tool** {_code(step.call.name)} {_code(step.summary)}: {step.state}"
            return [title, *([_fenced(step.summary)] if is_long else []), body]
        case Check():
            verdict = f"failed with exit code {step.exit_code}" if step.exit_code else "passed"
            return [f"**Check** {_code(step.command)}: {verdict}", _fenced(step.output)]
        case Delegated():
            inner = [block for each in step.work.steps for block in _step(each)]
            title = f"**Sub-agent** {_code(step.handle)}: {_code(step.status)}"
            return [title, _fenced(step.task), *inner, f"**End of** {_code(step.handle)}"]
        case Aside():
            return [_code(step.text)]


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    line = one_line(text, 1000)
    ticks, pad = _ticks(line, 1), " " * ("`" in line or not line)
    return f"{ticks}{pad}{line}{pad}{ticks}"


def _fenced(text: str, language: str = "text") -> str:
    return f"{_ticks(text, 3)}{language}\n{text.rstrip()}\n{_ticks(text, 3)}"
