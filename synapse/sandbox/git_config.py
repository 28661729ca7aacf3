"""A repository's git config as the sandbox sees it: without the tokens that CI keeps there."""

import os
import re
from pathlib import Path

from synapse.policy.boundary import is_secret_name
from synapse.sandbox.mounts import Mount
from synapse.workspace.files import real
from synapse.workspace.git import Git, GitError

_KEPT = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|worktree|symlinks|ignorecase|autocrlf|eol"
    r"|precomposeunicode|sparsecheckout\w*)|extensions\.\w+|index\.\w+|user\.(name|email)"
    r"|remote\..+\.(url|fetch|promisor)|branch\..+\.(remote|merge)|submodule\..+\.(url|active)"
)
_BULK = ("objects", "refs", "logs")
_URL_SECRETS = re.compile(r"(?<=://)[^/]*@|\?.*")


async def masks(git: Git, git_dirs: set[Path]) -> list[Mount]:
    """A cleaned copy of each config file of these git directories, their submodules' too."""
    files = {file for folder in git_dirs for file in _files_beside_head(folder)}
    mounts = {file: Mount("mask", file) for file in files if is_secret_name(file.name)}
    for file in sorted(file for file in files if file.name in ("config", "config.worktree")):
        try:
            entries = await git.config(file)
        except GitError:
            entries = []
        mounts[file] = Mount("file", file, os.fsencode(without_credentials(entries)))
        included = {
            real(file.parent / value) for key, value in entries if key.startswith("include")
        }
        mounts |= {other: Mount("mask", other) for other in included & files}
    return list(mounts.values())


def without_credentials(entries: list[tuple[str, str]]) -> str:
    lines = []
    for key, value in entries:
        if _KEPT.fullmatch(key) and not _URL_SECRETS.search(key):
            section, _, rest = key.partition(".")
            subsection, _, name = rest.rpartition(".")
            header = f"{section} {_quoted(subsection)}" if subsection else section
            lines.append(f"[{header}]\n\t{name} = {_quoted(_URL_SECRETS.sub('', value))}\n")
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _files_beside_head(git_dir: Path) -> list[Path]:
    files = [git_dir] if git_dir.is_file() else []
    for folder, children, names in os.walk(git_dir) if git_dir.name not in _BULK else ():
        if "HEAD" in names:  # A git directory, where only these two lead to others.
            children[:] = [name for name in children if name in ("modules", "worktrees")]
            files += [Path(folder, name) for name in names]
    return [file for file in files if not file.is_symlink()]
