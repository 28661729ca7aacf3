"""Hides the credentials in a repository's git config, such as CI tokens, from the sandbox."""

import os
import re
from pathlib import Path

from synapse.policy.boundary import is_secret_name
from synapse.sandbox.mounts import Mount
from synapse.workspace.files import real_path
from synapse.workspace.git import Git, GitError

_ALLOWED_KEYS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|worktree|symlinks|ignorecase|autocrlf|eol"
    r"|precomposeunicode|sparsecheckout\w*)|extensions\.\w+|index\.\w+|user\.(name|email)"
    r"|remote\..+\.(url|fetch|promisor)|branch\..+\.(remote|merge)|submodule\..+\.(url|active)"
)
_DATA_FOLDERS = ("objects", "refs", "logs")
"""Large folders in a git directory, which hold no config."""
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/]*@|\?.*")
"""A URL's user and password, or its query."""


async def masks(git: Git, git_dirs: set[Path]) -> list[Mount]:
    """Return the mounts that hide credentials in these git directories and their submodules'.

    Each config file is replaced by a cleaned copy. The files in there that it includes, and
    those with a secret's name, are masked.
    """
    files = {file for git_dir in git_dirs for file in _files_beside_head(git_dir)}
    mounts = {file: Mount("mask", file) for file in files if is_secret_name(file.name)}
    for config in sorted(file for file in files if file.name in ("config", "config.worktree")):
        try:
            entries = await git.config(config)
        except GitError:
            entries = []
        mounts[config] = Mount("file", config, os.fsencode(without_credentials(entries)))
        included = {
            real_path(config.parent / value) for key, value in entries if key.startswith("include")
        }
        for file in included & files:
            mounts[file] = Mount("mask", file)
    return [*mounts.values(), *await _system_config(git)]


async def _system_config(git: Git) -> list[Mount]:
    """Return the sandbox's system config, which says whose repositories the user trusts."""
    settings = await git.initial_settings()
    entries = [item for item in settings.outside_repository() if item[0] == "safe.directory"]
    if not entries:
        return []
    return [Mount("file", Path("/etc/gitconfig"), os.fsencode(config_text(entries)))]


def without_credentials(entries: list[tuple[str, str]]) -> str:
    """Return the text of a config file with only allowlisted keys, and no credentials in URLs."""
    allowed = [
        (key, _URL_CREDENTIALS.sub("", value))
        for key, value in entries
        if _ALLOWED_KEYS.fullmatch(key) and not _URL_CREDENTIALS.search(key)
    ]
    return config_text(allowed)


def config_text(entries: list[tuple[str, str]]) -> str:
    """Return the text of a config file with these keys and values."""
    lines = []
    for key, value in entries:
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        header = f"{section} {_quote(subsection)}" if subsection else section
        lines.append(f"[{header}]\n\t{name} = {_quote(value)}\n")
    return "".join(lines)


def _quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _files_beside_head(git_dir: Path) -> list[Path]:
    """Return the top-level files of a git directory, and of its submodules' and worktrees'."""
    files = []
    if git_dir.is_file():
        files.append(git_dir)
    if git_dir.name not in _DATA_FOLDERS:
        for folder, children, names in os.walk(git_dir):
            if "HEAD" in names:  # A git directory. Only these two subfolders can hold others.
                children[:] = [name for name in children if name in ("modules", "worktrees")]
                files += [Path(folder, name) for name in names]
    return [file for file in files if not file.is_symlink()]
