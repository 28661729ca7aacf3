"""The kinds of value in the config file, and what each must look like."""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, Field

from synapse.core.errors import InvalidError
from synapse.policy import paths
from synapse.policy.network import HostRule
from synapse.policy.rules import Rule

VARIABLE_IN_HEADER = r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}"


def names_a_credential(name: str) -> bool:
    """Whether a header or a query parameter looks as if it carried a credential."""
    return bool(re.search("auth|key|token|secret|passw|cookie|credential", name, re.IGNORECASE))


def _exact_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must start with http:// or https:// and name a host")
    if (
        parts.username
        or parts.password
        or any(names_a_credential(k) for k, _ in parse_qsl(parts.query))
    ):
        raise ValueError("it must not hold a user name, password or key")
    if not url.isprintable() or " " in url:
        raise ValueError("it must not hold spaces or control characters")
    return url


def _url(url: str) -> str:
    parts = urlsplit(_exact_url(url))
    # People paste the whole address of the endpoint as often as its base.
    path = re.sub("/(chat/completions|responses|messages)$", "", parts.path.rstrip("/"))
    return parts._replace(path=path, fragment="").geturl()


def _variable(name: str) -> str:
    # Some keys are valid identifiers too, but none is made of words in one case.
    is_key = len(name) > 24 and ("_" not in name or name not in (name.upper(), name.lower()))
    if is_key or not (name.isascii() and name.isidentifier()):
        raise ValueError("it must be the name of an environment variable, not its value")
    return name


def _model(model: str) -> str:
    if not model.strip() or not model.isprintable():
        raise ValueError("it must be a model's id")
    return model.strip()


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
            raise ValueError("a header's name may hold only letters, digits, '-', '_' and '.'")
        if name.lower() in ("host", "content-length", "transfer-encoding", "connection"):
            raise ValueError(f"{name} is not a header that can be set")
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"the value of {name} must be printable ASCII")
    return {name: value.strip() for name, value in headers.items()}


def _json(fields: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(fields, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("it must hold only what JSON can") from None
    return fields


def _models(models: list[str]) -> list[str]:
    return [_model(model) for model in models if model.strip()]


def _parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        try:
            return str(parse(text))
        except InvalidError as error:
            raise ValueError(f"{error.message} {error.hint or ''}".rstrip(". ")) from None

    return AfterValidator(check)


def _command(command: str) -> str:
    if not command.strip() or "\0" in command:
        raise ValueError("it must be a command")
    return command


def _word(text: str) -> str:
    if "\0" in text or text != text.encode(errors="replace").decode():
        raise ValueError("it must be UTF-8 text without a NUL")
    return text


def _environment(variables: dict[str, str]) -> dict[str, str]:
    if not all(name.isascii() and name.isidentifier() for name in variables):
        raise ValueError("a variable's name may hold only letters, digits and '_'")
    return {name: _word(value) for name, value in variables.items()}


RuleText = Annotated[str, _parsed_by(Rule.parse)]
HostText = Annotated[str, _parsed_by(HostRule.parse)]
PathGlob = Annotated[str, _parsed_by(paths.checked)]
Command = Annotated[str, AfterValidator(_command)]
ExactUrl = Annotated[str, AfterValidator(_exact_url)]
Url = Annotated[str, AfterValidator(_url)]
Variable = Annotated[str, AfterValidator(_variable)]
Model = Annotated[str, AfterValidator(_model)]
Models = Annotated[list[str], AfterValidator(_models)]
Headers = Annotated[dict[str, str], AfterValidator(_headers)]
JsonFields = Annotated[dict[str, Any], AfterValidator(_json)]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Word = Annotated[str, AfterValidator(_word)]
Environment = Annotated[dict[str, str], AfterValidator(_environment)]
