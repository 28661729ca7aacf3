"""What a tool is: arguments in, and out a plan that says what it would do before it does it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from types import UnionType
from typing import Annotated, Any, Generic, Literal, TypeVar, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.core.images import Image
from synapse.core.messages import Json, ToolSpec
from synapse.policy.decisions import Effects

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", dict: "object"}


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it must not hold a NUL character")
    return text


SystemText = Annotated[str, AfterValidator(_without_nul)]
"""Text that can be handed to the operating system, as a path or an argument."""


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Outcome(Frozen):
    text: str
    ok: bool = True
    diff: str | None = None
    images: tuple[Image, ...] = ()
    refusals: Sequence[str] = ()
    """What the boundary stopped while the call ran."""


class Action(Frozen):
    """A call with its paths resolved. `run` does what `effects` declares and nothing more."""

    summary: str
    effects: Effects
    run: Callable[[], Awaitable[Outcome]]
    preview: Callable[[], str] | None = None
    """What a person should see, besides the summary, before approving it."""


A = TypeVar("A", bound=Arguments)


class Tool(ABC, Generic[A]):
    name: str
    description: str
    concurrent = False
    """Whether it only reads, and so can run beside others that do."""
    arguments: type[A]

    @abstractmethod
    def plan(self, arguments: A) -> Action:
        """Describe the call, without acting."""

    def is_concurrent(self, arguments: str) -> bool:
        return self.concurrent

    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, _parameters(self.arguments))

    def example(self, argument: str | None) -> dict[str, str]:
        """The least that a call about `argument`, a path or else its first field, must hold."""
        fields = self.arguments.model_fields
        required = {name: "x" for name, field in fields.items() if field.is_required()}
        main = "path" if "path" in fields else next(iter(fields))
        return required | ({main: argument} if argument else {})

    def parse(self, text: str) -> A:
        try:
            return self.arguments.model_validate_json(text)
        except ValidationError as error:
            problems = "; ".join(_describe(problem) for problem in error.errors()[:5])
            fields = self.arguments.model_fields.items()
            names = ", ".join(name + ("" if field.is_required() else "?") for name, field in fields)
            raise ToolError(
                f"Not run: {problems}. Call {self.name}({names}) again with one JSON object."
            ) from None


def _parameters(arguments: type[Arguments]) -> Json:
    """Only shapes and descriptions: every byte of a schema is paid for on every request.

    pydantic's own schema says more, and it would build a validator for every tool to say it.
    """
    fields = arguments.model_fields
    properties = {
        name: _shape(each.annotation)
        | ({"description": each.description} if each.description else {})
        for name, each in fields.items()
    }
    required = [name for name, each in fields.items() if each.is_required()]
    return {"type": "object", "properties": properties, "required": required}


def _shape(annotation: Any) -> Json:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return {"type": "string", "enum": list(parts)}
    if origin is list:
        return {"type": "array", "items": _shape(parts[0])}
    if origin in (Annotated, Union, UnionType):  # The only union is `X | None`.
        return _shape(parts[0])
    return {"type": _TYPES[origin or annotation]}


def _describe(problem: Any) -> str:
    name = ".".join(map(str, problem["loc"]))
    match problem["type"]:
        case "json_invalid":
            return f"the arguments are not valid JSON, or were cut off ({problem['ctx']['error']})"
        case "extra_forbidden":
            return f"there is no argument `{name}`"
        case "missing":
            return f"`{name}` is missing"
        case _:
            return f"`{name or 'arguments'}`: {problem['msg'].removeprefix('Value error, ')}"
