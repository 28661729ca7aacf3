"""Globs that name paths in the workspace, for rules and for protected paths."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from synapse.core.errors import InvalidError

_MAX_ALTERNATIVES = 200


def matches(glob: str, path: Path, roots: Sequence[Path], *, any_case: bool = False) -> bool:
    """Whether `glob` names `path` or a folder above it. A bare name matches at any depth."""
    pattern = _compiled(glob, any_case)
    names = [str(path.relative_to(root)) for root in roots if path.is_relative_to(root)]
    names += [str(path)[1:]] if glob.startswith("/") else []
    return any(map(pattern.match, names))


def names_the_file(glob: str, path: Path) -> bool:
    """Whether the last part of `glob` is about the file's own name, as `*.key` is and `*` not."""
    last = glob.rpartition("/")[2]
    return bool(last.strip("*?")) and bool(_compiled(last).match(path.name))


def under(prefix: Path, glob: str) -> list[str]:
    """`glob`, and if it may be absolute, the same for a tree that was copied under `prefix`."""
    return [glob, _escaped(prefix) + glob] if glob.startswith("/") else [glob]


def seen_from(outer: Path, glob: str, inner: Path) -> list[str]:
    """What `glob` names under the root `outer`, as globs for the root `inner` that lies in it."""
    if matches(glob, inner, [outer], any_case=True):
        return ["."]
    return [glob, f"{_escaped(outer)}/{re.sub(r'^([.]?/)+', '', glob)}"]


def _escaped(path: Path) -> str:
    return re.sub(r"[^\w/. -]", r"\\\g<0>", str(path))


def checked(glob: str) -> str:
    """`glob`, or an error if it could never name anything."""
    _compiled(glob)
    return glob


@cache
def _compiled(glob: str, any_case: bool = False) -> re.Pattern[str]:
    import bracex
    from wcmatch import glob as wildcards

    try:
        alternatives = bracex.expand(glob, keep_escapes=True, limit=_MAX_ALTERNATIVES)
    except bracex.ExpansionLimitException:
        raise InvalidError("usage", f"{glob} has over {_MAX_ALTERNATIVES} alternatives.") from None
    if not glob.strip():
        raise InvalidError("usage", "An empty glob names nothing.")
    globs = []
    for alternative in alternatives:
        if alternative.startswith("~") or ".." in alternative.split("/"):
            raise InvalidError(
                "usage",
                f"{glob} would match nothing: `~` and `..` are not expanded.",
                hint="Give a path from the workspace root, or an absolute one.",
            )
        # `docs/**` names the folder too, so that nothing can be added to it.
        name = re.sub(r"(/\*\*|/)+$", "", alternative)
        is_anchored = "/" in alternative.rstrip("/") or name == "."
        name = re.sub(r"^(\.?/)+|^\.$", "", name) if is_anchored else f"**/{name}"
        globs += [name, f"{name}/**"] if name else ["**", "."]
    globs += [text.replace("[", "\\[") for text in globs if "[" in text]  # As in `app/[id]`.
    flags = wildcards.GLOBSTAR | wildcards.DOTGLOB | (wildcards.IGNORECASE if any_case else 0)
    return re.compile("|".join(wildcards.translate(globs, flags=flags)[0]))
