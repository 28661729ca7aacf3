"""Frozen dataclasses that cost almost nothing to define."""

from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Frozen:
    """A base class that turns its subclasses into frozen dataclasses.

    A subclass behaves as if it had `@dataclass(frozen=True)`. That decorator compiles six methods
    for each class, which took a quarter of a short run, so subclasses share the ones below instead.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    __match_args__: ClassVar[tuple[str, ...]]
    _fields: ClassVar[tuple[Field[Any], ...]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        docstring = cls.__doc__
        cls.__doc__ = "-"  # Without a docstring, `dataclass` generates one, which is slow.
        dataclass(init=False, repr=False, eq=False)(cls)
        cls.__doc__ = docstring
        cls._fields = fields(cls)

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        arguments = dict(zip(self.__match_args__, args, strict=False), **kwargs)
        if len(arguments) < len(args) + len(kwargs):
            raise TypeError(f"{type(self).__name__} got too many values")
        attributes = vars(self)
        for spec in self._fields:
            if spec.name in arguments:
                attributes[spec.name] = arguments.pop(spec.name)
            elif spec.default is not MISSING:
                attributes[spec.name] = spec.default
            elif spec.default_factory is not MISSING:
                attributes[spec.name] = spec.default_factory()
            else:
                raise TypeError(f"{type(self).__name__} needs {spec.name}")
        if arguments:
            raise TypeError(f"{type(self).__name__} has no {', '.join(arguments)}")

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(name)

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(name)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return _compared_values(self) == _compared_values(other)

    def __hash__(self) -> int:
        return hash(_compared_values(self))

    def __repr__(self) -> str:
        shown = (f"{spec.name}={getattr(self, spec.name)!r}" for spec in self._fields if spec.repr)
        return f"{type(self).__name__}({', '.join(shown)})"


def _compared_values(instance: Frozen) -> tuple[Any, ...]:
    return tuple(getattr(instance, spec.name) for spec in instance._fields if spec.compare)
