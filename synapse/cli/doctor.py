"""`synapse doctor`."""

from typing import Annotated

from typer import Option

from synapse.cli import authority
from synapse.cli.common import JsonFlag, ModelFlag, ProviderFlag, only_command
from synapse.cli.output import show

app, command = only_command("Check what a run needs. Exits 1 if `exec` would not get to work.")


@command
def doctor(
    live: Annotated[bool, Option("--live", help="Also make one small request.")] = False,
    provider: ProviderFlag = None,
    model: ModelFlag = None,
    permission_mode: authority.PermissionMode = None,
    as_json: JsonFlag = False,
) -> int:
    import asyncio
    from dataclasses import asdict

    from synapse.config.host import Host
    from synapse.runtime.options import RunOptions
    from synapse.setup.doctor import examine

    mode = authority.chosen_mode(permission_mode, yolo=False)
    options = RunOptions(provider=provider, model=model, mode=mode)
    findings = asyncio.run(examine(Host.current(), options, live=live))
    lines = []
    for finding in findings:
        lines.append(f"{finding.status:6}{finding.name:11}{finding.detail}")
        lines += [f"{'':17}{finding.hint}"] if finding.hint else []
    is_well = all(finding.status != "fail" for finding in findings)
    show({"ok": is_well, "checks": list(map(asdict, findings))}, as_json, "\n".join(lines))
    return 0 if is_well else 1
