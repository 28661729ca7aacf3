"""The commands that begin with a slash. Each returns what to print."""

import re
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import get_args

from synapse.agent.conversation import Conversation
from synapse.checkpoints import rewind
from synapse.cli import output
from synapse.cli.chat.screen import Screen
from synapse.config import providers
from synapse.config.process_env import ProcessEnv
from synapse.config.providers import Provider, split_fallback
from synapse.core.errors import InvalidError
from synapse.core.modes import Effort, Mode
from synapse.core.text import count, one_line
from synapse.runtime import safeguards
from synapse.runtime.config import RunConfig, resolve_config, resolve_run_config
from synapse.runtime.live_models import with_profile_model
from synapse.runtime.options import RunOptions
from synapse.runtime.standalone import compact_session
from synapse.session import catalog, sessions
from synapse.session.records import Prefix
from synapse.session.sessions import Session
from synapse.workspace.location import find_root

_EFFORTS = get_args(Effort)
_KEYS = "Alt-Enter, or \\ and Enter, starts a new line. What you type during a turn is queued."


@dataclass
class State:
    env: ProcessEnv
    options: RunOptions
    session: Session
    screen: Screen
    holding: ExitStack
    """Holds the session open."""

    def change(self, options: RunOptions) -> RunConfig:
        """Only if a run could start with them."""
        config = resolve_run_config(self.env, self._in_session(options))
        self.options = options
        return config

    def provider(self, options: RunOptions) -> Provider:
        config = resolve_config(self.env, self._in_session(options))
        chosen = with_profile_model(config)
        return providers.resolve(self.env, config.settings, chosen.provider, chosen.model)[0][0]

    def _in_session(self, options: RunOptions) -> RunOptions:
        return safeguards.with_session_safeguards(options, self.session.state)


async def model(state: State, word: str) -> str:
    """[PROVIDER:]ID: show or change the model"""
    options = state.options
    if word:
        name, chosen = split_fallback(word, "", state.change(options).settings)
        options = replace(options, provider=name or options.provider, model=chosen)
    origin = state.provider(options).origin
    state.options = options
    return f"Model: {origin}"


async def effort(state: State, word: str) -> str:
    """LEVEL: show or change how much the model reasons"""
    if word not in ("", *_EFFORTS):
        raise InvalidError("usage", f"The levels are: {', '.join(_EFFORTS)}.")
    state.options = replace(state.options, effort=word or state.options.effort)
    return f"Effort: {state.options.effort or 'the default'}"


async def agent(state: State, word: str) -> str:
    """NAME: show or change the profile"""
    config = state.change(replace(state.options, agent=word or state.options.agent))
    return f"Agent: {config.extensions.profile.name}"


async def permissions(state: State, word: str) -> str:
    """MODE: show the rules, or change the mode for this conversation"""
    options = state.options
    config = state.change(
        replace(options, mode=Mode.parse(word), read_only=False) if word else options
    )
    rules = {name: list(map(str, each)) for name, each in vars(config.rules).items()}
    facts = {"mode": f"{config.mode}{', read-only' if config.read_only else ''}", **rules}
    return output.fields_text(facts | {"hosts": list(map(str, config.hosts))})


async def context(state: State, word: str) -> str:
    """show how full the model's window is"""
    log, window = state.session.log, state.provider(state.options).quirks.context_window
    used = Conversation(log).tokens if log.state.active(Prefix) else 0
    return f"About {used:,} of {window:,} tokens ({used / window:.0%})."


async def compact_now(state: State, word: str) -> str:
    """have the model sum the conversation up"""
    await compact_session(state.env, state.session, state.options, state.screen.show)
    return await context(state, word)


async def rewind_to(state: State, word: str) -> str:
    """N|undo: put the files and the conversation back to before the last prompt, or prompt N"""
    logged = state.session.state
    if not re.fullmatch(r"|undo|[1-9]\d{0,8}", word):
        raise InvalidError("usage", "Give a prompt's number, or `undo`.")
    target = (
        rewind.before_last_rewind(logged)
        if word == "undo"
        else rewind.before_prompt(logged, int(word) if word else None, ("files", "conversation"))
    )
    changes = await rewind.rewind(
        state.env, state.session, target, state.screen.show, skip_changed=False
    )
    point = f"prompt {target.prompt}" if target.prompt else "the rewind"
    return f"Back before {point}: {count(len(changes), 'file')} changed."


async def resume(state: State, word: str) -> str:
    """ID: list this workspace's sessions, or go to one"""
    env = state.env
    if not word:
        entries = enumerate(catalog.entries(env.sessions_folder), start=1)
        here = [(n, e) for n, e in entries if e.workspace == str(find_root(env.cwd))][:10]
        rows = [
            [str(number), each.id, each.status, one_line(each.title, 60)] for number, each in here
        ]
        return output.table_text(rows) or "There are no sessions here."
    if state.session.log.path is None:
        raise InvalidError("usage", "An ephemeral conversation cannot go on in a kept session.")
    if (name := sessions.find(env, word)) != state.session.log.id:
        with ExitStack() as opening:
            session = opening.enter_context(sessions.open_session(env, name))
            state.env = sessions.in_session_directory(env, session)
            state.holding.close()
            state.holding.push(opening.pop_all())
        state.session = session
    return f"In the session {name}."


async def vi(state: State, word: str) -> str:
    """turn vi keys on or off; they start on if your editor is vi"""
    return f"vi keys are {'on' if state.screen.toggle_vi() else 'off'}."


async def explain(state: State, word: str) -> str:
    """show this"""
    rows = [[name, command.__doc__ or ""] for name, command in COMMANDS.items()]
    rows += [["/continue", "go on with a turn that was stopped"], ["/exit", "leave"]]
    return f"{output.table_text(rows)}\n{_KEYS}"


COMMANDS: dict[str, Callable[[State, str], Awaitable[str]]] = {
    "/model": model,
    "/effort": effort,
    "/agent": agent,
    "/permissions": permissions,
    "/context": context,
    "/compact": compact_now,
    "/rewind": rewind_to,
    "/resume": resume,
    "/vi": vi,
    "/help": explain,
}


def is_one(line: str) -> bool:
    """A mistyped command is never sent to the model. A path, such as /etc/hosts, is."""
    return bool(re.fullmatch(r"/[a-z]+", line.split()[0]))


async def obey(state: State, line: str) -> None:
    name, _, word = line.partition(" ")
    if name not in COMMANDS:
        raise InvalidError("usage", f"There is no command {name}.", hint="See /help.")
    state.screen.line(await COMMANDS[name](state, word.strip()))
