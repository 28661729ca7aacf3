"""The permission modes and the levels of reasoning effort."""

from enum import StrEnum
from typing import Literal

from synapse.core.errors import InvalidError

Effort = Literal["off", "low", "medium", "high", "xhigh", "max"]


class Mode(StrEnum):
    """A permission mode, which decides what happens to a call that no rule covers."""

    ASK = "ask"
    AUTO = "auto"
    FULL_ACCESS = "full-access"

    @classmethod
    def _missing_(cls, value: object) -> "Mode | None":
        aliases = {"workspace-auto": cls.AUTO, "yolo": cls.FULL_ACCESS}
        return aliases.get(str(value))

    @classmethod
    def parse(cls, name: str) -> "Mode":
        """Return the mode with this name or alias. Raise `InvalidError` if there is none."""
        try:
            return cls(name)
        except ValueError:
            raise InvalidError(
                "usage", f"{name!r} is not a permission mode.", hint="Use ask, auto or full-access."
            ) from None
