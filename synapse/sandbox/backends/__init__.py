"""The backends that run commands: the sandboxes in `BACKENDS`, and the host."""

from typing import TYPE_CHECKING, Literal, NamedTuple


class BackendEntry(NamedTuple):
    """Where a sandbox backend is implemented. Its module is imported only when it is tried."""

    module: str
    """The module that defines `open_sandbox`, which is a `sandbox.selection.OpenSandbox`."""
    linux_only: bool = False


BACKENDS = {
    "bubblewrap": BackendEntry("synapse.sandbox.backends.bubblewrap", linux_only=True),
    "docker": BackendEntry("synapse.sandbox.backends.docker.backend"),
}
"""The sandboxes, in the order in which `auto` tries them."""

BACKEND_CHOICES = ("auto", *BACKENDS)

if TYPE_CHECKING:
    BackendChoice = str
else:
    BackendChoice = Literal[BACKEND_CHOICES]
