"""Finding the file that a word of a command names, in the tree as it was before."""

import posixpath
from dataclasses import field

from synapse.core.frozen import Frozen
from synapse.verify.judges.shell import UNKNOWN
from synapse.verify.tree import Tree

_MAX_LINKS = 16
_MAX_STEPS = 64
_MAX_NAME_BYTES = 255


class Place(Frozen):
    """Where a command runs."""

    folder: str | None
    """None after a `cd` whose target is not known."""
    script: str = ""
    """The file that holds the command. It is empty for a check itself."""
    is_judging: bool = True
    """Whether a script that is run here is a judge."""
    depth: int = 0
    variables: dict[str, str] = field(default_factory=dict)


def locate(tree: Tree, word: str, place: Place) -> str | None:
    """Return the name from the root that `word` stands for, or None if there is none.

    The file need not exist, unless the start of the path is unknown and has to be guessed.
    """
    if word.count("/") > _MAX_STEPS:
        return None
    if word.startswith("/"):
        # The workspace's own path is not known here, so the longest end that exists is taken.
        steps = word.split("/")
        guesses = [joined("", "/".join(steps[index:])) for index in range(2, len(steps))]
    elif word.startswith(f"{UNKNOWN}/") or place.folder is None:
        rest = word.removeprefix(f"{UNKNOWN}/")
        guesses = [joined(folder, rest) for folder in _likely_folders(place)]
    else:
        return joined(place.folder, word)
    return next((name for name in guesses if name and tree.exists(name)), None)


def joined(folder: str, path: str) -> str | None:
    """Join two paths. Return None unless the result can be a name inside the workspace."""
    name = posixpath.normpath(posixpath.join(folder, path))
    steps = name.split("/")
    if steps[0] in ("", "..") or UNKNOWN in name or len(steps) > _MAX_STEPS:
        return None
    if any(len(step.encode(errors="replace")) > _MAX_NAME_BYTES for step in steps):
        return None
    return "" if name == "." else name


def through_links(tree: Tree, name: str) -> list[str]:
    """Return every link on the way to `name`, and last the name that they lead to."""
    links: list[str] = []
    while len(links) < _MAX_LINKS and (found := _first_link(tree, name)):
        link, target = found
        resolved = joined(posixpath.dirname(link), target + name.removeprefix(link))
        if resolved is None:
            return [*links, link]
        links.append(link)
        name = resolved
    return [*links, name]


def ancestors(folder: str) -> list[str]:
    """Return `folder` and each folder above it, up to the root."""
    folders = [folder]
    while folders[-1]:
        folders.append(folders[-1].rpartition("/")[0])
    return folders


def _first_link(tree: Tree, name: str) -> tuple[str, str] | None:
    for prefix in reversed(ancestors(name)[:-1]):
        if target := tree.link_target(prefix):
            return prefix, target
    return None


def _likely_folders(place: Place) -> list[str]:
    """Return the folders that a script mostly computes: its own, and those above."""
    return [*ancestors(posixpath.dirname(place.script)), place.folder or ""]
