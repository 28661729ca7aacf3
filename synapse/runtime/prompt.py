"""The first message: the task, after what the model would otherwise spend turns finding out."""

import asyncio
import json
import os
import platform
import time
from collections.abc import Sequence
from pathlib import Path

from synapse.config.providers import Provider
from synapse.core.images import Image
from synapse.core.messages import UserMessage
from synapse.core.modes import Mode
from synapse.core.text import some
from synapse.runtime.config import RunConfig
from synapse.runtime.options import RunOptions, Task
from synapse.runtime.workspace import Workspace
from synapse.store.outputs import Outputs
from synapse.workspace.git import GitError

_MAX_NAMES = 60
_MAX_CHANGES = 20
_STATUS_SECONDS = 2
_MODES = {
    Mode.AUTO: "Commands run in a sandbox. The workspace is writable except for "
    ".git: commit with the git tool. /tmp and $HOME are scratch, seen only by the shell.",
    Mode.ASK: "The user approves each write and command.",
    Mode.FULL_ACCESS: "Commands run on the user's own machine with no sandbox. Take care.",
}
_READ_ONLY = "Commands run in a sandbox. Only /tmp and $HOME are writable there."
_UNATTENDED = "You can only read: writes and commands need an approval that nobody can give."
_BY_RULE = "Nobody can approve a write or a command, so keep to those that are allowed."


def environment(
    workspace: Workspace, options: RunOptions, chain: Sequence[Provider], can_ask: bool, git: str
) -> str:
    """`git` is what `git_state` has said."""
    lent = workspace.copy.shared_paths if workspace.copy else ()
    workspace = workspace.original_workspace
    config = workspace.config
    root = config.root
    lists = {
        "Also workspace": config.roots[1:],
        "Allowed hosts": config.hosts,
        "Allowed without approval": config.rules.allow if config.mode is Mode.ASK else (),
        "Refused": config.rules.deny + (() if config.mode is Mode.ASK else config.rules.ask),
        "Protected, never to be changed": config.protect,
        "Read-only, and seen only by the shell": [os.path.relpath(path, root) for path in lent],
    }
    lines = [
        f"Platform: {platform.system()} {platform.machine()}. Date: {time.strftime('%Y-%m-%d')}",
        *(f"Your model: {each.model}, through the provider {each.name}" for each in chain[:1]),
        f"Workspace: {root}",
        *([f"Working directory: {workspace.env.cwd}"] if workspace.env.cwd != root else []),
        f"Git: {git}",
        f"Top-level files: {_top_level(root, workspace.boundary.hidden)}",
        f"Mode: {'read-only' if config.read_only else config.mode}. {_authority(config, can_ask)}",
        *(
            f"{name}: {some([*map(str, items)], _MAX_NAMES)}"
            for name, items in lists.items()
            if items
        ),
        *(f"Check, run for you when you answer, must pass: {check}" for check in config.checks),
        f"Limits: {', '.join(config.limits.describe().values())}",
        *(["The task requires a change to the files."] if options.require_changes else []),
        *(["A reviewer will read your work when you answer."] if options.review else []),
        *(["This is a dry run, in a copy. You cannot commit."] if config.dry_run else []),
        *(["A person can be asked, with ask_user."] if options.pause else []),
    ]
    if options.output_schema is not None:
        schema = json.dumps(options.output_schema, ensure_ascii=False, separators=(",", ":"))
        lines.append(f"Your answer must be one JSON value alone, matching this schema: {schema}")
    return "<environment>\n" + "\n".join(lines) + "\n</environment>"


def request(task: Task, outputs: Outputs, context_window: int) -> UserMessage:
    """The task and its attachments. What would crowd the window is saved to a file, not cut."""
    room = 2 * context_window  # Bytes that fill about half of the window.
    prompt = outputs.bound(
        task.whole or task.prompt, "task", room // 2 if task.attachments else room
    )
    room -= len(prompt)
    parts, images = [], []
    for position, attachment in enumerate(task.attachments):
        if isinstance(attachment.content, Image):
            images.append(attachment.content)
            text = f"[Image {len(images)} of this message]"
        else:
            share = max(1000, room // (len(task.attachments) - position))
            text = outputs.bound(attachment.content, "input", share).rstrip("\n")
        source = json.dumps(attachment.source, ensure_ascii=False)
        parts.append(f"<attachment source={source}>\n{text}\n</attachment>")
        room -= len(text)
    return UserMessage("\n\n".join([*parts, f"<task>\n{prompt}\n</task>"]), tuple(images))


def _authority(config: RunConfig, can_ask: bool) -> str:
    if config.read_only:
        text = _READ_ONLY
    elif config.mode is Mode.ASK:
        unattended = _BY_RULE if config.rules.allow else _UNATTENDED
        text = _MODES[Mode.ASK] if can_ask else unattended
    else:
        text = _MODES[Mode.AUTO if config.is_confined else config.mode]
    network = "Only the allowed hosts can be reached." if config.hosts else "There is no network."
    return f"{text} {network}" if config.is_confined else text


async def git_state(workspace: Workspace, *, is_new: bool) -> str:
    git = workspace.original_workspace.git
    repository = git.repository
    if repository is None:
        return "not a repository"
    head = f"branch {repository.branch}" if repository.branch else "detached HEAD"
    head = f"{head} at {repository.commit[:8]}" if repository.commit else "no commits yet"
    try:
        async with asyncio.timeout(_STATUS_SECONDS):
            status = await git.status()
    except (GitError, TimeoutError):
        return head
    if not status:
        return f"{head}, clean"
    return (
        f"{head}; uncommitted{' before you began' if is_new else ''}: {some(status, _MAX_CHANGES)}"
    )


def _top_level(root: Path, hidden: tuple[Path, ...]) -> str:
    with os.scandir(root) as entries:
        names = [
            f"{entry.name}/" if entry.is_dir(follow_symlinks=False) else entry.name
            for entry in entries
            if entry.name != ".git" and Path(entry.path) not in hidden
        ]
    return some(sorted(names), _MAX_NAMES) or "none"
