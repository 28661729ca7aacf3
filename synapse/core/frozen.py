"""Frozen dataclasses that cost almost nothing to define."""

from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Frozen:
    """A subclass is what `@dataclass(frozen=True)` would make of it, but shares these methods.

    That decorator compiles six methods for each class, which took a quarter of a short run.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    __match_args__: ClassVar[tuple[str, ...]]
    _fields: ClassVar[tuple[Field[Any], ...]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        written, cls.__doc__ = cls.__doc__, "-"  # Or `dataclass` would slowly make one up.
        dataclass(init=False, repr=False, eq=False)(cls)
        cls.__doc__, cls._fields = written, fields(cls)

    def __init__(self, /, *values: Any, **named: Any) -> None:
        given, state = dict(zip(self.__match_args__, values, strict=False), **named), vars(self)
        if len(given) < len(values) + len(named):
            raise TypeError(f"{type(self).__name__} got too many values")
        for each in self._fields:
            if each.name in given:
                state[each.name] = given.pop(each.name)
            elif each.default is not MISSING:
                state[each.name] = each.default
            elif each.default_factory is not MISSING:
                state[each.name] = each.default_factory()
            else:
                raise TypeError(f"{type(self).__name__} needs {each.name}")
        if given:
            raise TypeError(f"{type(self).__name__} has no {', '.join(given)}")

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(name)

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(name)

    def __eq__(self, other: object) -> bool:
        return _values(self) == _values(other) if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash(_values(self))

    def __repr__(self) -> str:
        shown = (f"{each.name}={getattr(self, each.name)!r}" for each in self._fields if each.repr)
        return f"{type(self).__name__}({', '.join(shown)})"


def _values(instance: Frozen) -> tuple[Any, ...]:
    return tuple(getattr(instance, each.name) for each in instance._fields if each.compare)
