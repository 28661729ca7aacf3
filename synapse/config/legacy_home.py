"""The settings files left by the earlier, TypeScript version of Synapse."""

from pathlib import Path

from synapse.config.process_env import ProcessEnv
from synapse.config.settings import Settings

FILES = (".synapse.json", "permissions.json", "network-policy.json", ".mcp.json")


def files_in(folder: Path) -> list[Path]:
    """Return the legacy settings files that exist in `folder`."""
    return [folder / name for name in FILES if (folder / name).exists()]


def import_reminder(env: ProcessEnv, settings: Settings) -> str | None:
    """Return a warning if the user has legacy settings that have not been imported."""
    if settings.imported or not files_in(env.data_dir):
        return None
    return (
        f"The TypeScript Synapse's settings in {env.data_dir}, deny rules included, are not in "
        "effect. Import them with: synapse config import"
    )
