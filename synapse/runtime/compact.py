"""`session compact`: what a run does by itself when the window fills, done ahead of a resume."""

from contextlib import AsyncExitStack

from synapse.agent.compaction import Compactor
from synapse.agent.conversation import Conversation
from synapse.config.process_env import ProcessEnv
from synapse.config.providers import secrets_of
from synapse.core.errors import InvalidError
from synapse.core.events import Emit
from synapse.core.messages import Reply
from synapse.runtime.config import resolve_config
from synapse.runtime.connection import connect
from synapse.runtime.models import with_profile_model
from synapse.runtime.options import RunOptions
from synapse.runtime.resume import flags_for, whole_task
from synapse.runtime.safeguards import of_the_session
from synapse.session.records import Prefix
from synapse.session.sessions import Session
from synapse.tools.todo import Todo


async def compact(env: ProcessEnv, session: Session, options: RunOptions, emit: Emit) -> None:
    """The project's instructions are left out, since the next run sends them afresh."""
    log, state = session.log, session.state
    if pending := state.pending():
        hint = f"Resume it with {flags_for(pending)} first."
        raise InvalidError("usage", "The session is waiting at a gate.", hint=hint)
    if not any(isinstance(message, Reply) for message in state.messages()):
        raise InvalidError("usage", "There is nothing to compact: no reply since the last time.")
    options = of_the_session(options, state)  # Its agent may have a provider of its own.
    config = resolve_config(env, options)
    async with AsyncExitStack() as stack:
        chain, model = await connect(
            env, config.settings, with_profile_model(options, config), emit, stack
        )
        log.redact = env.redactor(secrets_of(chain))
        conversation = Conversation(Prefix("", ()), None, log)
        todo = Todo()
        todo.restore(state.active(Reply))
        window, task = chain[0].quirks.context_window, whole_task(state)
        await Compactor(
            model, conversation, window, task, [todo.pinned_text], emit, state.compaction_notes()
        ).compact()
