"""A `Tree` held in a dictionary, and the judges of a change to one."""

from synapse.verify.judges import changed_judges


class Link(str):
    """The target of a symbolic link."""


class DictTree:
    def __init__(self, files):
        self.files = {name: content for name, content in files.items() if content is not None}

    def exists(self, name):
        return name in self.files or any(other.startswith(f"{name}/") for other in self.files)

    def read(self, name):
        content = self.files.get(name)
        if isinstance(content, Link):
            return None
        return content.encode() if isinstance(content, str) else content

    def link_target(self, name):
        content = self.files.get(name)
        return str(content) if isinstance(content, Link) else None


def judges(before, changes, *commands, cwd=""):
    """Return the changed judges by name. In `changes`, None deletes a file."""
    found = changed_judges(changes, DictTree(before), DictTree(before | changes), commands, cwd)
    return {judge.name: judge for judge in found}
