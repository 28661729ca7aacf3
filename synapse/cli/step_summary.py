"""Writes the Markdown summary that GitHub Actions shows on a job's page."""

import os
from contextlib import suppress

from synapse.cli import output
from synapse.cli.progress import totals_text
from synapse.config.process_env import ProcessEnv
from synapse.core.proof_text import attempt_lines, check_history, check_name, doubt_lines
from synapse.core.result import CheckResult, RunResult
from synapse.core.text import escape_controls, fenced, one_line, truncate_middle

_MAX_SECTION_CHARACTERS = 20_000
"""Sections are shortened to this, because GitHub drops a summary of over 1 MiB."""


def open_file(env: ProcessEnv) -> int | None:
    """Open `$GITHUB_STEP_SUMMARY` and return its descriptor, or None if unset or unwritable.

    Call this before the run, so that nothing in the run can change where the path leads.
    """
    path = env.variable("GITHUB_STEP_SUMMARY")
    if path is None:
        return None
    try:
        return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    except OSError as error:
        output.warn(f"Cannot write the step summary {path}: {error.strerror}.")
        return None


def append(descriptor: int | None, title: str, sections: dict[str, str]) -> None:
    """Add a title and the sections that are not empty to the summary, if there is one.

    Each section's text is in a code fence, so that a model cannot put a link or image on the page.
    """
    if descriptor is None:
        return
    blocks = [f"### Synapse: {title}"]
    for heading, text in sections.items():
        if not text:
            continue
        if heading:
            blocks.append(f"**{heading}**")
        blocks.append(fenced(escape_controls(truncate_middle(text, _MAX_SECTION_CHARACTERS))))
    with suppress(OSError):
        output.write(descriptor, "\n\n".join(blocks) + "\n\n")


def run_sections(result: RunResult) -> dict[str, str]:
    """Return the text of each section of a run's summary, by its heading."""
    checks = (*result.checks, *result.advisory_checks)
    lists = {
        "Checks": [_check_line(check) for check in checks],
        "Attempts": attempt_lines(result.attempts),
        "Findings": [
            f"{finding.id} {finding.disposition}: {one_line(finding.text, 1000)}"
            for finding in result.findings
        ],
        "Changes": [f"{change.kind} {change.path}" for change in result.changes],
        "Denials": [f"{denial.tool}: {denial.reason}" for denial in result.denials],
        "Warnings": result.warnings,
    }
    sections = {}
    if result.error:
        sections[""] = result.error.message
    sections["Verified"] = result.describe_proof() or ""
    sections["Doubts"] = "\n".join(doubt_lines(result.doubts))
    sections["Answer"] = result.answer
    for heading, lines in lists.items():
        sections[heading] = "\n".join(lines)
    if result.session_id:
        sections["Run"] = f"{result.session_id}: {totals_text(result)}"
    return sections


def _check_line(check: CheckResult) -> str:
    line = f"exit {check.exit_code}: {one_line(check_name(check))}"
    if history := check_history(check):
        line += f" ({history})"
    return line
