"""Rendering a session as one self-contained HTML page.

The page has no scripts and loads nothing, and its content security policy allows neither.
"""

import html
from pathlib import Path

from synapse.core.proof_text import attempt_lines, check_history, check_name, doubt_lines
from synapse.core.result import Finding, RunResult
from synapse.core.text import dollars, escape_controls, format_count, one_line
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
from synapse.transcript.outline import finding_fields, heading

_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width,initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_GOOD_STATUSES = ("completed", "verified", "ok", "passed", "added", "satisfied", "not_relevant")
_WARNING_STATUSES = ("paused", "doubt", "running", "open", "denied", "modified", "interrupted")
_DIFF_LINE_CLASSES = {"+": "plus", "-": "minus", "@": "hunk"}
_MAX_EXPANDED_DIFF_LINES = 200


class Markup(str):
    """HTML that is safe to insert as it is. `tag` escapes every other string."""


def tag(spec: str, *children: str) -> Markup:
    """Build an HTML element, escaping each child that is not `Markup`.

    `spec` is the element's name, with classes after dots and attributes after a space, such as
    `p.row` or `details open`. It is not escaped, so it must never come from a session.
    """
    selector, _, attributes = spec.partition(" ")
    element, *classes = selector.split(".")
    opening = element
    if classes:
        opening += f' class="{" ".join(classes)}"'
    if attributes:
        opening += f" {attributes}"
    content = "".join(_escaped(child) for child in children)
    return Markup(f"<{opening}>{content}</{element}>")


def _escaped(child: str) -> str:
    if isinstance(child, Markup):
        return child
    return html.escape(escape_controls(child))


def render(transcript: Transcript) -> str:
    """Return the whole session as an HTML document."""
    entry = transcript.entry
    sections = []
    if transcript.findings:
        findings = [_finding(finding) for finding in transcript.findings]
        sections.append(tag("section", tag("h2", "Findings"), *findings))
    sections += [_run_section(transcript, run) for run in transcript.runs]
    title = tag("title", f"{entry.status}: {entry.title}")
    style = tag("style", Markup(Path(__file__).with_suffix(".css").read_text("utf-8")))
    body = tag("body", _header(transcript), tag("main", *sections))
    return f"{_HEAD}{title}{style}{body}</html>\n"


def _header(transcript: Transcript) -> Markup:
    entry = transcript.entry
    usage = transcript.usage
    results = [run.result for run in transcript.runs if run.result]
    changed_paths = {change.path for result in results for change in result.changes}
    totals = {
        "turns": f"{transcript.turns:,}",
        "files changed": f"{len(changed_paths):,}",
        "denials": f"{sum(len(result.denials) for result in results):,}",
        "tokens": f"{usage.input_tokens + usage.output_tokens:,}",
        "cost": dollars(usage.cost_usd),
        "time": f"{sum(result.duration_ms for result in results) / 1000:,.1f} s",
    }
    figures = [tag("div", tag("dt", name), tag("dd", value)) for name, value in totals.items()]
    return tag(
        "header",
        tag("p.quiet", f"Synapse session {entry.id} · {entry.workspace} · {entry.updated}"),
        tag("h1", _badge(entry.status), " ", entry.title),
        tag("dl", *figures),
    )


def _run_section(transcript: Transcript, run: RunEntry) -> Markup:
    record = run.run_record
    result = run.result
    mode = record.mode
    if result and result.sandbox:
        mode += f" in {result.sandbox}"
    usage = format_usage(len(run.usages), run.usage)
    children = [
        tag("h2", heading(run), " ", _badge(transcript.status_of(run))),
        tag("p.quiet", f"{record.provider}:{record.model} · {mode} · {usage}"),
    ]
    if record.prompt:
        children.append(tag("blockquote", record.prompt))
    if result:
        children += _outcome(result)
    children += _subsection("Attempts", [tag("p", line) for line in attempt_lines(run.attempts)])
    children += _subsection("Changes", _changes(run))
    children += _subsection("Steps", [_step(step) for step in run.steps])
    return tag("section.rewound" if run.is_rewound else "section", *children)


def _outcome(result: RunResult) -> list[Markup]:
    elements = []
    if result.error:
        elements.append(tag("p.notice", result.error.message))
    if proof := result.describe_proof():
        elements.append(tag("p.row", _badge("verified"), tag("span", proof)))
    elements += _subsection("Doubts", [_doubt(line) for line in doubt_lines(result.doubts)])
    if result.pending and result.pending.preview:
        elements.append(_diff(result.pending.preview))
    if result.answer:
        elements += _subsection("Answer", [tag("p.said", result.answer)])
    checks = []
    for check in result.checks:
        verdict = "passed" if check.passed else f"exit {check.exit_code}"
        history = tag("small", check_history(check))
        checks.append(tag("p.row", _badge(verdict), tag("code", check_name(check)), history))
    denials = [
        tag("p.row", _badge("denied"), tag("b", denial.tool), tag("span", denial.reason))
        for denial in result.denials
    ]
    elements += _subsection("Checks", checks)
    elements += _subsection("Denials", denials)
    elements += _subsection("Warnings", [tag("p", warning) for warning in result.warnings])
    return elements


def _finding(finding: Finding) -> Markup:
    source = finding.agent
    if finding.stale:
        source += ", stale"
    summary = [
        _badge(finding.disposition),
        tag("b", finding.id),
        tag("span", one_line(finding.text, 140)),
        tag("small", source),
    ]
    fields = "\n\n".join(f"{name}: {value}" for name, value in finding_fields(finding))
    return _details(summary, [tag("pre", fields)], is_open=not finding.is_settled)


def _changes(run: RunEntry) -> list[Markup]:
    """Return a row for each changed file, which expands to its diff if there is one."""
    kinds = {}
    if run.result:
        kinds = {change.path: change.kind for change in run.result.changes}
    rows = []
    for path in {**kinds, **run.diffs}:
        summary = [_badge(kinds.get(path, "modified")), tag("code", path)]
        if diff := run.diffs.get(path):
            is_short = diff.count("\n") < _MAX_EXPANDED_DIFF_LINES
            rows.append(_details(summary, [_diff(diff)], is_open=is_short))
        else:
            rows.append(tag("p.row", *summary))
    return rows


def _step(step: Step) -> Markup:
    match step:
        case MessageEntry():
            return tag("p.said", step.text)
        case CallEntry():
            return _call(step)
        case CheckEntry():
            return _check(step)
        case DoubtEntry():
            return _doubt(step.message)
        case SubagentEntry():
            return _subagent(step)
        case NoteEntry():
            return tag("p.quiet", step.text)


def _call(step: CallEntry) -> Markup:
    short_summary = one_line(step.summary, 140)
    duration = ""
    if step.duration_ms >= 100:
        duration = f"{step.duration_ms / 1000:.1f} s"
    summary = [
        _badge(step.state),
        tag("b", step.call.name),
        tag("code", short_summary),
        tag("small", duration),
    ]
    body = []
    if short_summary != step.summary:
        body.append(tag("pre", step.summary))
    if step.diff:
        body.append(_diff(step.diff))
    else:
        body.append(tag("pre", step.output))
    return _details(summary, body, is_open=False)


def _check(check: CheckEntry) -> Markup:
    failed = check.exit_code != 0
    summary = [
        _badge(f"exit {check.exit_code}" if failed else "passed"),
        tag("b", check.label),
    ]
    if check.tree == "hidden":
        return tag("p.row", *summary)
    summary.append(tag("code", one_line(check.command, 140)))
    summary.append(tag("small", "" if check.tests is None else format_count(check.tests, "test")))
    return _details(summary, [tag("pre", check.output or "No output.")], is_open=failed)


def _doubt(text: str) -> Markup:
    return tag("p.row", _badge("doubt"), tag("span", text))


def _subagent(subagent: SubagentEntry) -> Markup:
    summary = [
        _badge(subagent.status),
        tag("b", subagent.handle),
        tag("code", one_line(subagent.task, 140)),
        tag("small", format_count(len(subagent.run.usages), "turn")),
    ]
    steps = [_step(step) for step in subagent.run.steps]
    body = tag("div.child", tag("blockquote", subagent.task), *steps)
    return _details(summary, [body], is_open=False)


def _subsection(title: str, rows: list[Markup]) -> list[Markup]:
    """Return `rows` under a heading, or nothing if there are no rows."""
    if not rows:
        return []
    return [tag("h3", title), *rows]


def _details(summary: list[Markup], body: list[Markup], *, is_open: bool) -> Markup:
    """Return a row that the reader can expand and collapse."""
    return tag("details open" if is_open else "details", tag("summary.row", *summary), *body)


def _badge(status: str) -> Markup:
    if status in _GOOD_STATUSES:
        tone = "good"
    elif status in _WARNING_STATUSES:
        tone = "warn"
    else:
        tone = "bad"
    return tag(f"span.badge.{tone}", status)


def _diff(text: str) -> Markup:
    lines = []
    for line in text.split("\n"):
        css_class = _DIFF_LINE_CLASSES.get(line[:1], "same")
        lines.append(tag(f"span.{css_class}", line + "\n"))
    return tag("pre.diff", *lines)
