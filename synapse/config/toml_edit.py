"""Editing a parsed TOML document in place, so that its comments and layout survive."""

from typing import Any

from synapse.core.messages import Json


def update_table(table: Any, before: Json, after: Json) -> None:
    """Change a tomlkit table's contents from `before` to `after`, touching only what differs."""
    for key in before.keys() - after.keys():
        table.pop(key, None)
    for key, value in after.items():
        if key in table and isinstance(value, dict):
            update_table(table[key], before.get(key, {}), value)
        elif key in table and _has_one_more_item(value, before.get(key, [])):
            table[key].append(value[-1])
        elif value != before.get(key):
            table[key] = value


def _has_one_more_item(new: Any, old: Any) -> bool:
    return isinstance(new, list) and len(new) > 0 and new[:-1] == old
