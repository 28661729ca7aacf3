"""A session as one HTML page. It has no script and loads nothing, and its policy allows neither."""

import html
from pathlib import Path

from synapse.core.result import Finding, RunResult
from synapse.core.text import count, dollars, one_line, visible
from synapse.transcript.outline import finding_facts, heading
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

_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width,initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_TONES = {
    **dict.fromkeys(("completed", "ok", "passed", "added", "satisfied", "not_relevant"), "good"),
    **dict.fromkeys(("paused", "running", "open", "denied", "modified", "interrupted"), "warn"),
}
_LINES = {"+": "plus", "-": "minus", "@": "hunk"}
_LONGEST_OPEN_DIFF = 200


class Markup(str):
    """What `tag` has made. Any other string is escaped."""


def tag(name: str, *children: str) -> Markup:
    """`name` is ours, with any classes after dots and attributes after a space."""
    head, _, attributes = name.partition(" ")
    element, *classes = head.split(".")
    styled = f'class="{" ".join(classes)}"' if classes else ""
    opening = " ".join(filter(None, (element, styled, attributes)))
    inner = "".join(c if isinstance(c, Markup) else html.escape(visible(c)) for c in children)
    return Markup(f"<{opening}>{inner}</{element}>")


def render(transcript: Transcript) -> str:
    entry, usage = transcript.entry, transcript.usage
    results = [run.result for run in transcript.runs if run.result]
    figures = {
        "turns": f"{transcript.turns:,}",
        "files changed": f"{len({c.path for result in results for c in result.changes}):,}",
        "denials": f"{sum(len(result.denials) for result in results):,}",
        "tokens": f"{usage.input_tokens + usage.output_tokens:,}",
        "cost": dollars(usage.cost_usd),
        "time": f"{sum(result.duration_ms for result in results) / 1000:,.1f} s",
    }
    header = tag(
        "header",
        tag("p.quiet", f"Synapse session {entry.id} · {entry.workspace} · {entry.updated}"),
        tag("h1", _badge(entry.status), " ", entry.title),
        tag(
            "dl", *(tag("div", tag("dt", name), tag("dd", text)) for name, text in figures.items())
        ),
    )
    style = Markup(Path(__file__).with_suffix(".css").read_text("utf-8"))
    findings = [tag("section", tag("h2", "Findings"), *map(_finding, transcript.findings))]
    sections = [
        *(findings if transcript.findings else []),
        *(_run(transcript, run) for run in transcript.runs),
    ]
    body = tag("body", header, tag("main", *sections))
    title = tag("title", f"{entry.status}: {entry.title}")
    return f"{_HEAD}{title}{tag('style', style)}{body}</html>\n"


def _run(transcript: Transcript, run: RunEntry) -> Markup:
    run_record, result = run.run_record, run.result
    where = (
        f"{run_record.mode} in {result.sandbox}" if result and result.sandbox else run_record.mode
    )
    facts = (
        f"{run_record.provider}:{run_record.model} · {where} · {spent(len(run.usages), run.usage)}"
    )
    return tag(
        "section.rewound" if run.is_rewound else "section",
        tag("h2", heading(run), " ", _badge(transcript.status_of(run))),
        tag("p.quiet", facts),
        *([tag("blockquote", run_record.prompt)] if run_record.prompt else []),
        *(_outcome(result) if result else []),
        *_part("Changes", _changes(run)),
        *_part("Steps", list(map(_step, run.steps))),
    )


def _outcome(result: RunResult) -> list[Markup]:
    pending = result.pending
    checks = [
        tag(
            "p.row",
            _badge("passed" if check.passed else f"exit {check.exit_code}"),
            tag("code", check.command),
        )
        for check in result.checks
    ]
    denials = [
        tag("p.row", _badge("denied"), tag("b", d.tool), tag("span", d.reason))
        for d in result.denials
    ]
    return [
        *([tag("p.notice", result.error.message)] if result.error else []),
        *([_diff(pending.preview)] if pending and pending.preview else []),
        *_part("Answer", [tag("p.said", result.answer)] if result.answer else []),
        *_part("Checks", checks),
        *_part("Denials", denials),
        *_part("Warnings", [tag("p", warning) for warning in result.warnings]),
    ]


def _finding(finding: Finding) -> Markup:
    source = finding.agent + (", stale" if finding.stale else "")
    text = tag("span", one_line(finding.text, 140))
    title = (_badge(finding.disposition), tag("b", finding.id), text, tag("small", source))
    facts = "\n\n".join(f"{name}: {fact}" for name, fact in finding_facts(finding))
    return _folded(title, [tag("pre", facts)], not finding.is_settled)


def _changes(run: RunEntry) -> list[Markup]:
    kinds = {change.path: change.kind for change in run.result.changes} if run.result else {}
    rows = []
    for path in {**kinds, **run.diffs}:
        title, diff = (_badge(kinds.get(path, "modified")), tag("code", path)), run.diffs.get(path)
        is_short = diff and diff.count("\n") < _LONGEST_OPEN_DIFF
        rows.append(_folded(title, [_diff(diff)], bool(is_short)) if diff else tag("p.row", *title))
    return rows


def _step(step: Step) -> Markup:
    match step:
        case MessageEntry():
            return tag("p.said", step.text)
        case CallEntry():
            short = one_line(step.summary, 140)
            took = f"{step.duration_ms / 1000:.1f} s" if step.duration_ms >= 100 else ""
            title = (
                _badge(step.state),
                tag("b", step.call.name),
                tag("code", short),
                tag("small", took),
            )
            whole = [tag("pre", step.summary)] if short != step.summary else []
            return _folded(
                title, [*whole, _diff(step.diff) if step.diff else tag("pre", step.output)], False
            )
        case CheckEntry():
            verdict = _badge(f"exit {step.exit_code}" if step.exit_code else "passed")
            title = (
                verdict,
                tag("b", "check"),
                tag("code", one_line(step.command, 140)),
                tag("small"),
            )
            return _folded(title, [tag("pre", step.output or "No output.")], bool(step.exit_code))
        case SubagentEntry():
            task = tag("code", one_line(step.task, 140))
            turns = count(len(step.work.usages), "turn")
            title = (_badge(step.status), tag("b", step.handle), task, tag("small", turns))
            inner = tag("div.child", tag("blockquote", step.task), *map(_step, step.work.steps))
            return _folded(title, [inner], False)
        case NoteEntry():
            return tag("p.quiet", step.text)


def _part(title: str, rows: list[Markup]) -> list[Markup]:
    return [tag("h3", title), *rows] if rows else []


def _folded(title: tuple[Markup, ...], body: list[Markup], is_open: bool) -> Markup:
    return tag("details open" if is_open else "details", tag("summary.row", *title), *body)


def _badge(word: str) -> Markup:
    return tag(f"span.badge.{_TONES.get(word, 'bad')}", word)


def _diff(text: str) -> Markup:
    return tag(
        "pre.diff",
        *(tag(f"span.{_LINES.get(row[:1], 'same')}", row + "\n") for row in text.split("\n")),
    )
