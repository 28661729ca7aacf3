"""Synapse, a headless coding agent.

The public Python API is what this module exports. Every other module is internal.
"""

TYPE_CHECKING = False  # `typing` would add a third to the time of `synapse --version`.
if TYPE_CHECKING:
    from synapse.api import Event, Options, Result, events, run, stream

__version__ = "0.1.0"

__all__ = ["Event", "Options", "Result", "__version__", "events", "run", "stream"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'synapse' has no attribute {name!r}")
    from synapse import api

    return getattr(api, name)
