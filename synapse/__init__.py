"""Synapse, a headless coding agent.

The public Python API is what this module exports. Every other module is internal.
"""

__version__ = "0.1.0"

__all__ = ["__version__"]
