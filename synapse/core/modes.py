"""The permission modes and the names that they go by, and the levels of effort."""

from enum import StrEnum
from typing import Literal

from synapse.core.errors import InvalidError

Effort = Literal["off", "low", "medium", "high", "xhigh", "max"]


class Mode(StrEnum):
    ASK = "ask"
    AUTO = "auto"
    FULL_ACCESS = "full-access"

    @classmethod
    def _missing_(cls, value: object) -> "Mode | None":
        return {"workspace-auto": cls.AUTO, "yolo": cls.FULL_ACCESS}.get(str(value))

    @classmethod
    def parse(cls, name: str) -> "Mode":
        try:
            return cls(name)
        except ValueError:
            raise InvalidError(
                "usage", f"{name!r} is not a permission mode.", hint="Use ask, auto or full-access."
            ) from None
