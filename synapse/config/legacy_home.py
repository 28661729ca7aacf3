"""The files that the TypeScript Synapse kept in its home."""

from pathlib import Path

from synapse.config.process_env import ProcessEnv
from synapse.config.settings import Settings

FILES = (".synapse.json", "permissions.json", "network-policy.json", ".mcp.json")


def files_in(folder: Path) -> list[Path]:
    return [folder / name for name in FILES if (folder / name).exists()]


def advice(env: ProcessEnv, settings: Settings) -> str | None:
    """What to tell a user who has those files, and has not imported them."""
    if settings.imported or not files_in(env.data_dir):
        return None
    return (
        f"The TypeScript Synapse's settings in {env.data_dir}, deny rules included, are not in "
        "effect. Bring them over with: synapse config import"
    )
