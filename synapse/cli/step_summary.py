"""The summary that GitHub Actions shows on a job's page."""

import os
from contextlib import suppress

from synapse.cli import output
from synapse.cli.progress import facts_of
from synapse.config.process_env import ProcessEnv
from synapse.core.result import RunResult
from synapse.core.text import fenced, one_line, shortened, visible

_SECTION = 20_000
"""Characters. GitHub drops a summary of over 1 MiB."""


def opened(env: ProcessEnv) -> int | None:
    """Opened before the run, so that nothing in it can change where the path leads."""
    if (path := env.variable("GITHUB_STEP_SUMMARY")) is None:
        return None
    try:
        return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    except OSError as error:
        output.warn(f"Cannot write the step summary {path}: {error.strerror}.")
        return None


def add(summary: int | None, title: str, sections: dict[str, str]) -> None:
    """All but the titles is fenced, so that a model can put no link or image on the page."""
    if summary is not None:
        blocks = [f"### Synapse: {title}"]
        for name, text in sections.items():
            if text:
                blocks += [f"**{name}**"] if name else []
                blocks.append(fenced(visible(shortened(text, _SECTION))))
        with suppress(OSError):
            output.write(summary, "\n\n".join(blocks) + "\n\n")


def of_a_run(result: RunResult) -> dict[str, str]:
    checks = (*result.checks, *result.advisory_checks)
    lists = {
        "Checks": [f"exit {check.exit_code}: {one_line(check.command)}" for check in checks],
        "Findings": [f"{f.id} {f.disposition}: {one_line(f.text, 1000)}" for f in result.findings],
        "Changes": [f"{change.kind} {change.path}" for change in result.changes],
        "Denials": [f"{denial.tool}: {denial.reason}" for denial in result.denials],
        "Warnings": result.warnings,
    }
    return {
        "": result.error.message if result.error else "",
        "Answer": result.answer,
        **{name: "\n".join(lines) for name, lines in lists.items()},
        "Run": f"{result.session_id}: {', '.join(facts_of(result))}" if result.session_id else "",
    }
