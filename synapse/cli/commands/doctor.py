"""`synapse doctor`: checks that a run could start."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from synapse.cli.common import JsonFlag, ModelFlag, ProviderFlag, single_command_app
from synapse.cli.output import show
from synapse.cli.permission_flags import with_permission_flags

if TYPE_CHECKING:
    from synapse.runtime.options import RunOptions

app, command = single_command_app("Check what a run needs. Exits 1 if `exec` could not start.")


@command
@with_permission_flags
def doctor(
    live: Annotated[bool, Option("--live", help="Also make one small request.")] = False,
    provider: ProviderFlag = None,
    model: ModelFlag = None,
    *,
    permission_options: "RunOptions",
    as_json: JsonFlag = False,
) -> int:
    """Print the outcome of each check. Return 1 if any failed."""
    import asyncio
    from dataclasses import asdict, replace

    from synapse.cli.progress import PlainProgress, Verbosity
    from synapse.config.process_env import ProcessEnv
    from synapse.setup.doctor import run_checks

    options = replace(permission_options, provider=provider, model=model)
    progress = PlainProgress(Verbosity.NORMAL)
    checks = asyncio.run(run_checks(ProcessEnv.current(), options, progress.show, live=live))
    lines = []
    for check in checks:
        lines.append(f"{check.status:6}{check.name:11}{check.detail}")
        if check.hint:
            lines.append(f"{'':17}{check.hint}")
    failures = [check for check in checks if check.status == "fail"]
    error = None
    if failures:
        error = {"kind": "doctor", "message": failures[0].detail, "hint": failures[0].hint}
    document = {"ok": not failures, "checks": [asdict(check) for check in checks], "error": error}
    show(document, as_json, "\n".join(lines))
    return 1 if failures else 0
