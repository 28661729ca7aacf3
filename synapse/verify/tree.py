"""`Tree`: a way to read the workspace's files as they were at one time."""

from typing import Protocol


class Tree(Protocol):
    """The workspace's files before or after a run. A name is relative to the workspace's root."""

    def exists(self, name: str) -> bool:
        """Say whether a file, a link or a folder has this name."""

    def read(self, name: str) -> bytes | None:
        """Return a regular file's contents.

        Return None for anything else, and for a file that is too large to read or was not kept.
        """

    def link_target(self, name: str) -> str | None:
        """Return the text of a symbolic link, or None if `name` is no link."""
