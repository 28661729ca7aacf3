"""`synapse browse`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from synapse.cli import output
from synapse.cli.authority_flags import with_authority
from synapse.cli.common import JsonFlag, ModelFlag, ProviderFlag, only_command, positive
from synapse.core.text import inert

_OF_THE_RUN = ("session_id", "usage", "denials", "warnings", "error")

app, command = only_command(
    "Have the model reach a goal in a browser. The URL's own host and port are allowed.",
    epilog="Exit codes: 0 done, 4 blocked, 1 failed, 2 invalid.",
)


@command
@with_authority
def browse(
    url: Annotated[str, Argument(metavar="URL")],
    goal: Annotated[list[str], Argument(metavar="GOAL")],
    max_steps: Annotated[int, Option(metavar="N", min=1, help="The most actions.")] = 30,
    record_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Keep each step's screenshot and decision here.")
    ] = None,
    cdp_url: Annotated[
        str | None, Option(metavar="URL", help="Use a Chrome that runs on this machine.")
    ] = None,
    provider: ProviderFlag = None,
    model: ModelFlag = None,
    granted: Any = None,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", callback=positive, help="Seconds in all.")
    ] = None,
    quiet: Annotated[bool, Option("-q", "--quiet", help="Only warnings and errors.")] = False,
    as_json: JsonFlag = False,
) -> int:
    from synapse.browser.request import BrowseRequest, BrowseResult
    from synapse.cli.driver import carry_out
    from synapse.cli.progress import PlainProgress
    from synapse.cli.task_input import TaskInput
    from synapse.config.process_env import ProcessEnv
    from synapse.policy.network import address_text
    from synapse.session import sessions

    env = ProcessEnv.current()
    request = BrowseRequest(url, max_steps, record_dir and record_dir.absolute(), cdp_url)
    if cdp_url and not cdp_url.startswith(("http://", "ws://")):
        raise BadParameter("--cdp-url is an address such as http://127.0.0.1:9222.")
    if not "".join(goal).strip():
        raise BadParameter("The goal is empty.")
    hosts = (*granted.hosts, address_text(request.target.host, request.target.port))
    limits = {"max_turns": request.max_turns, "timeout": timeout}
    options = replace(
        granted, provider=provider, model=model, hosts=hosts, browse=request, **limits
    )
    with sessions.open_session(env) as session:
        task = TaskInput(goal, [], use_stdin=False)
        result, error = carry_out(env, options, session, task.read, PlainProgress(-quiet))
    if error and error.status == "invalid":
        raise error
    browsed = BrowseResult.of(result, request.progress)
    redact, run = session.log.redact, result.to_json()
    document = redact(asdict(browsed)) | {key: run[key] for key in _OF_THE_RUN}
    if error:
        output.complain(redact(error.message), error.hint, error, browsed.status)
    if as_json or not error:
        output.write(
            output.STDOUT,
            output.json_line(document) if as_json else f"{inert(document['reason'])}\n",
        )
    return result.exit_code if result.status == "interrupted" else browsed.exit_code
