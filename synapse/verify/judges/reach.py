"""`Reach`: what a run's commands were found to run and load."""

import posixpath
from dataclasses import dataclass, field

from synapse.core.frozen import Frozen
from synapse.core.text import decode
from synapse.verify.judges.places import Place, locate, through_links
from synapse.verify.judges.shell import UNKNOWN
from synapse.verify.tree import Tree

_MAX_SCRIPT_BYTES = 2**18
_MAX_SEARCH_FOLDERS = 8


class Call(Frozen):
    """A program with its arguments."""

    words: list[str]
    folder: str | None
    """Where it runs, if that is known."""


@dataclass
class Reach:
    """The files and programs that commands lead to, in the tree as it was before."""

    tree: Tree
    calls: list[Call] = field(default_factory=list)
    scripts: set[str] = field(default_factory=set)
    """Files that are run, or loaded as settings. Some do not exist, but would be if they did."""
    makefiles: set[str] = field(default_factory=set)
    tests: set[str] = field(default_factory=set)
    """Files that are named to a test runner."""
    package_scripts: dict[str | None, set[str]] = field(default_factory=dict)
    """Patterns of the scripts that are run, by their `package.json`. None stands for every one."""
    import_folders: set[str] = field(default_factory=set)
    """Where Python looks for a module before its standard library."""

    def add(self, word: str, place: Place, kind: set[str]) -> str | None:
        """Add a file and the links to it to `kind`, if it judges. Return its real name."""
        name = locate(self.tree, word, place)
        if not name:
            return None
        names = through_links(self.tree, name)
        if place.is_judging:
            kind.update(names)
        return names[-1]

    def add_module(self, module: str, place: Place, kind: set[str]) -> None:
        """Add the files that Python would run for the dotted name `module`."""
        path = module.replace(".", "/")
        for folder in [".", *search_path(place, "PYTHONPATH")]:
            for ending in (".py", "/__main__.py"):
                self.add(posixpath.join(folder, path + ending), place, kind)

    def add_import_folder(self, word: str, place: Place) -> None:
        """Note a folder that Python imports from."""
        folder = locate(self.tree, word, place)
        if folder is not None:
            self.import_folders.add(folder)

    def text(self, name: str | None) -> str:
        """Return the start of a file, or nothing if it cannot be read."""
        data = self.tree.read(name) if name else None
        return decode((data or b"")[:_MAX_SCRIPT_BYTES])


def search_path(place: Place, variable: str) -> list[str]:
    """Return the folders of the workspace that the commands put in a variable such as `PATH`."""
    folders = place.variables.get(variable, "").split(":")
    known = [folder for folder in folders if folder not in ("", UNKNOWN)]
    return [folder for folder in known if not folder.startswith("/")][:_MAX_SEARCH_FOLDERS]
