"""What a run writes to its session's log, besides the conversation."""

from contextlib import suppress

from synapse import __version__
from synapse.config.providers import Provider
from synapse.core import events
from synapse.core.errors import SynapseError
from synapse.core.messages import UserMessage
from synapse.core.text import one_line
from synapse.runtime.options import RunOptions
from synapse.runtime.resume import ResumePlan
from synapse.runtime.safeguards import safeguards_of
from synapse.runtime.workspace import Workspace
from synapse.session.log import SessionLog
from synapse.session.records import SESSION_VERSION, EventRecord, HeaderRecord, RunRecord

_NOTED = (events.ToolFinished, events.ToolDenied, events.CheckFinished, events.FellBack)


def begin(
    log: SessionLog,
    workspace: Workspace,
    options: RunOptions,
    provider: Provider,
    opening: ResumePlan,
    request: UserMessage,
) -> int:
    """Returns the position of the prompt that is worked on."""
    workspace = workspace.original_workspace
    config, root = workspace.config, str(workspace.config.root)
    run_record = RunRecord(
        prompt=opening.prompt,
        request=None if opening.continued else request,
        workspace=root,
        cwd=str(workspace.env.cwd),
        provider=provider.name,
        model=provider.model,
        mode=config.mode,
        safeguards=safeguards_of(options, read_only=config.read_only),
        renewed=request if opening.continued and opening.prompt else None,
        plugins=config.extensions.pins,
        profiles=config.extensions.requirement_hashes,
    )
    title = one_line(log.redact(opening.prompt), 100)
    header = (
        []
        if log.state.records
        else [HeaderRecord(SESSION_VERSION, log.id, __version__, root, title)]
    )
    # On disk before anything runs, so that an approval cannot be used a second time.
    log.write(*header, run_record, sync=bool(opening.pending))
    return opening.continued[0] if opening.continued else len(log.state.records) - 1


def note(log: SessionLog, event: events.Event) -> None:
    if isinstance(event, _NOTED):
        record = event.to_json()
        if isinstance(event, events.ToolFinished):
            del record["output"]  # The message that follows holds it.
        with suppress(SynapseError):  # The next message will meet the same failure.
            log.write(EventRecord(record))
