"""`synapse doctor`."""

from typing import Annotated, Any

from typer import Option

from synapse.cli.authority_flags import with_authority
from synapse.cli.common import JsonFlag, ModelFlag, ProviderFlag, only_command
from synapse.cli.output import show

app, command = only_command("Check what a run needs. Exits 1 if `exec` would not get to work.")


@command
@with_authority
def doctor(
    live: Annotated[bool, Option("--live", help="Also make one small request.")] = False,
    provider: ProviderFlag = None,
    model: ModelFlag = None,
    granted: Any = None,
    as_json: JsonFlag = False,
) -> int:
    import asyncio
    from dataclasses import asdict, replace

    from synapse.cli.progress import PlainProgress
    from synapse.config.process_env import ProcessEnv
    from synapse.setup.doctor import run_checks

    options = replace(granted, provider=provider, model=model)
    findings = asyncio.run(
        run_checks(ProcessEnv.current(), options, PlainProgress(0).show, live=live)
    )
    lines = []
    for finding in findings:
        lines.append(f"{finding.status:6}{finding.name:11}{finding.detail}")
        lines += [f"{'':17}{finding.hint}"] if finding.hint else []
    failed = next((finding for finding in findings if finding.status == "fail"), None)
    error = failed and {"kind": "doctor", "message": failed.detail, "hint": failed.hint}
    document = {"ok": not failed, "checks": list(map(asdict, findings)), "error": error}
    show(document, as_json, "\n".join(lines))
    return 1 if failed else 0
