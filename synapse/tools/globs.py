"""Reads a glob in each of the ways that a model may mean it."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.tools.file_access import Target

_MAX_ALTERNATIVES = 200
_MAX_LENGTH = 2000
_MAX_BRACKETED_NAMES = 3
_TOO_MANY = f"The glob is too long, or has over {_MAX_ALTERNATIVES} alternatives. Split the search."
_BRACKET = re.compile(r"(?<!\\)[][]")


class Globs(Frozen):
    """Globs without braces, relative to one folder."""

    included: list[str]
    excluded: list[str]

    def select(self, names: Iterable[str]) -> list[str]:
        """Return the names that match, sorted."""
        from wcmatch import glob

        flags = glob.GLOBSTAR | glob.DOTGLOB
        exclude = self.excluded or None
        matches = glob.globfilter(list(names), self.included, flags=flags, exclude=exclude, limit=0)
        return sorted(matches)

    def pathspecs(self, folder: Path, work_tree: Path) -> list[str]:
        """Return git's pathspecs, from `work_tree`, for the files in `folder` that match."""
        prefix = ""
        if folder != work_tree:
            prefix = re.sub(r"[][*?\\]", r"\\\g<0>", str(folder.relative_to(work_tree))) + "/"
        included = [f":(glob){prefix}{glob}" for glob in self.included]
        return included + [f":(glob,exclude){prefix}{glob}" for glob in self.excluded]


def read_globs(pattern: str, folder: Target) -> Globs:
    """Read a glob or a list of globs. A bare name matches at any depth, and `!` excludes."""
    included = []
    excluded = []
    for glob in _alternatives(pattern):
        if glob.startswith("!"):
            excluded += _readings(glob[1:], folder)
            excluded += _readings(glob[1:].rstrip("/") + "/**", folder)
        else:
            included += _readings(glob, folder)
    if len(included) + len(excluded) > 2 * _MAX_ALTERNATIVES:
        raise ToolError(_TOO_MANY)
    return Globs(included or ["**/*"], excluded)


def _alternatives(pattern: str) -> list[str]:
    """Expand braces and lists such as `*.ts,*.tsx`. A list is kept whole too, as a file's name."""
    import bracex

    if len(pattern) > _MAX_LENGTH:
        raise ToolError(_TOO_MANY)
    try:
        expanded = bracex.expand(pattern, keep_escapes=True, limit=_MAX_ALTERNATIVES)
        if ", " in pattern:
            unspaced = pattern.replace(", ", ",")
            expanded += bracex.expand(unspaced, keep_escapes=True, limit=_MAX_ALTERNATIVES)
    except (bracex.ExpansionLimitException, RecursionError):
        raise ToolError(_TOO_MANY) from None
    globs = []
    for glob in expanded:
        globs += [glob, *_list_items(glob)]
    return list(dict.fromkeys(globs))


def _list_items(glob: str) -> list[str]:
    items = [item.strip() for item in re.split(r"[,;|](?![^][(]*[])])", glob)]
    if len(items) == 1 and all("*" in word for word in glob.split()):
        items = glob.split()
    if not glob.startswith("/") and any(item.startswith("/") for item in items):
        return []  # The separator is the end of a folder's name.
    return [item for item in items if item]


def _readings(glob: str, folder: Target) -> list[str]:
    """Return the globs, relative to `folder`, that one glob may stand for."""
    if glob.startswith("/"):
        glob = glob.removeprefix(f"{folder.path}/").removeprefix(f"{folder.name.rstrip('/')}/")
    elif "/" not in glob.rstrip("/"):
        glob = f"**/{glob}"
    if glob.startswith("/") or ".." in glob.split("/"):
        raise ToolError("A glob is relative to `path`. Put the directory there.")
    glob = glob.removeprefix("./").replace("**.", "**/*.")
    if glob.endswith("/"):
        glob += "**"
    # Models often repeat `path` at the start of the glob.
    spellings = {glob, glob.removeprefix(f"{Path(folder.name)}/")}
    return [reading for spelling in spellings for reading in _bracket_readings(spelling)]


def _bracket_readings(glob: str) -> list[str]:
    """Read the brackets in each name as a set of characters, and as themselves: `app/[id]`."""
    choices = [{name, _escape_brackets(name)} for name in glob.split("/")]
    if sum(len(choice) > 1 for choice in choices) > _MAX_BRACKETED_NAMES:
        return [glob, _escape_brackets(glob)]
    return ["/".join(names) for names in itertools.product(*choices)]


def _escape_brackets(glob: str) -> str:
    return _BRACKET.sub(r"\\\g<0>", glob)
