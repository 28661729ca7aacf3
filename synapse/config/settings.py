"""The user's `config.toml`: its format, and reading and changing it without loss."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from synapse.config.fields import (
    Command,
    Environment,
    ExactUrl,
    Headers,
    HostText,
    JsonFields,
    Model,
    Models,
    Price,
    RuleText,
    Seconds,
    Url,
    Variable,
    Word,
)
from synapse.core import strict_json
from synapse.core.errors import InvalidError
from synapse.core.messages import Json
from synapse.core.modes import Mode
from synapse.core.protocols import ProtocolName
from synapse.store.files import locked, make_private_folder, opened_folder, replace_file

CONFIG_VERSION = 1
MAX_CONFIG_BYTES = 2**20


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


S = TypeVar("S", bound=Section)


class ProviderSettings(Section):
    """What is left out comes from the preset of the same name, or from the quirks."""

    protocol: ProtocolName | None = None
    base_url: Url | None = None
    model: Model | None = None
    auth: Literal["bearer", "x-api-key", "api-key", "x-goog-api-key"] | None = None
    api_key_env: Variable | None = None
    headers: Headers = {}
    fallback_models: Models = []
    context_window: Annotated[int, Field(ge=1000)] | None = None
    max_output_tokens: Annotated[int, Field(ge=16)] | None = None
    input_price: Price | None = None
    cached_price: Price | None = None
    output_price: Price | None = None
    native_schema: bool | None = None
    prompt_cache: bool = True
    body: JsonFields = {}
    secret_headers: list[str] = []
    """Headers whose values are kept with the keys."""
    in_keyring: bool = False
    """Whether to look there. Asking is slow, and may put a dialog on the screen."""

    def given(self) -> Json:
        return self.model_dump(exclude_defaults=True)


class PermissionSettings(Section):
    mode: Mode = Mode.ASK
    deny: list[RuleText] = []
    ask: list[RuleText] = []
    allow: list[RuleText] = []


class NetworkSettings(Section):
    allow: list[HostText] = []


class McpServer(Section):
    """A program to start, or an address. A value may hold `${VARIABLE}`."""

    command: Command | None = None
    args: list[Word] = []
    env: Environment = {}
    cwd: Word | None = None
    url: ExactUrl | None = None
    headers: Headers = {}
    enabled_tools: list[str] = []
    disabled_tools: list[str] = []
    timeout: Seconds = 120
    startup_timeout: Seconds = 60
    required: bool = False

    @model_validator(mode="after")
    def _has_one_transport(self) -> "McpServer":
        if (self.command is None) == (self.url is None):
            raise ValueError("it needs either a command or a url")
        if self.headers if self.command else self.args or self.env:
            raise ValueError("headers go with a url, and args and env with a command")
        return self


class Settings(Section):
    version: int = CONFIG_VERSION
    provider: str | None = None
    imported: bool = False
    """Whether the TypeScript Synapse's files beside this one have been brought over."""
    permissions: PermissionSettings = Field(default_factory=PermissionSettings.model_construct)
    network: NetworkSettings = Field(default_factory=NetworkSettings.model_construct)
    providers: dict[str, ProviderSettings] = Field(default_factory=dict)
    mcp: dict[str, McpServer] = Field(default_factory=dict)


def first_problem(error: ValidationError, unknown: str = "unknown key") -> tuple[str, str]:
    """The key at fault and what is wrong with it. Never its value, which might be a secret."""
    problem = error.errors()[0]
    wording = {"extra_forbidden": unknown, "missing": "it is missing"}
    reason = wording.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    return ".".join(map(str, problem["loc"])), reason


def problem_of(error: Exception, unknown: str = "unknown key") -> str:
    if isinstance(error, ValidationError):
        return ": ".join(filter(None, first_problem(error, unknown)))
    return str(error)


def provider_settings(values: Json, labels: Mapping[str, str]) -> ProviderSettings:
    """`labels` say how the user spells each field. A value of None counts as not given."""
    try:
        return ProviderSettings.model_validate({k: v for k, v in values.items() if v is not None})
    except ValidationError as error:
        key, reason = first_problem(error)
        raise InvalidError("config", f"{labels[key.partition('.')[0]]}: {reason}.") from None


def read_text(path: Path) -> str | None:
    """A settings file's text, or None if there is no such file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise unreadable(path, str(error.strerror)) from error
    if len(data) > MAX_CONFIG_BYTES:
        raise unreadable(path, "it is larger than 1 MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise unreadable(path, "it is not saved as UTF-8") from None


def read_json(path: Path) -> Json | None:
    """A file's JSON object, or None if there is no such file."""
    text = read_text(path)
    try:
        document = None if text is None else strict_json.parse(text)
    except ValueError as error:
        raise unreadable(path, str(error)) from None
    if text is not None and not isinstance(document, dict):
        raise unreadable(path, "it must hold a JSON object")
    return document


def load(path: Path) -> Settings:
    return read_toml(path, Settings)


def read_toml(path: Path, form: type[S], *, unknown: str = "unknown key") -> S:
    """A missing file counts as an empty one."""
    text = read_text(path)
    if text is None:
        return form.model_construct()
    try:
        document = tomllib.loads(text)
        if document.get("version", CONFIG_VERSION) != CONFIG_VERSION:
            raise unreadable(path, f"version: this Synapse reads version {CONFIG_VERSION} only")
        return form.model_validate(document)
    except RecursionError:
        raise unreadable(path, "it is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        raise unreadable(path, str(error)) from None
    except ValidationError as error:
        raise unreadable(path, problem_of(error, unknown) + _advice(error, form)) from None


def _advice(error: ValidationError, form: type[Section]) -> str:
    """For a key that is unknown."""
    problem = error.errors()[0]
    if problem["type"] != "extra_forbidden":
        return ""
    if (key := str(problem["loc"][-1])) == "api_key":
        return "; keys are not kept here, so use `synapse provider set NAME --api-key-stdin`"
    schema = form.model_json_schema()
    known = {
        name for part in (schema, *schema["$defs"].values()) for name in part.get("properties", ())
    }
    close = difflib.get_close_matches(key, known - {key}, n=1)
    return f"; `{close[0]}` may be meant" if close else ""


@contextmanager
def editing(path: Path) -> Iterator[Settings]:
    """Lock, load, and save what the block changed. If the block raises, nothing is saved."""
    path = path.resolve()  # A config kept among dotfiles stays a link.
    make_private_folder(path.parent)
    with opened_folder(path.parent) as folder, locked(folder):
        settings = load(path)
        before = _document(settings)
        yield settings
        text = _rewritten(read_text(path) or "", before, _document(settings))
        replace_file(folder, path.name, text.encode(), mode=0o600)


def _document(settings: Settings) -> Json:
    return {"version": CONFIG_VERSION, **settings.model_dump(mode="json", exclude_defaults=True)}


def _rewritten(text: str, before: Json, after: Json) -> str:
    """A file with comments is changed in place, which is slower, so that they are kept."""
    import tomli_w

    if "#" in text:
        import tomlkit

        document = tomlkit.parse(text.replace("\r\n", "\n"))
        document["version"] = CONFIG_VERSION
        _carry_over(document, before, after)
        # Dotted keys and inline tables can make an edit in place mean something else.
        with suppress(ValueError):
            if (
                _document(Settings.model_validate(tomllib.loads(edited := tomlkit.dumps(document))))
                == after
            ):
                return edited
    return tomli_w.dumps(after)


def _carry_over(table: Any, before: Json, after: Json) -> None:
    for key in before.keys() - after.keys():
        table.pop(key, None)
    for key, value in after.items():
        if isinstance(value, dict) and key in table:
            _carry_over(table[key], before.get(key, {}), value)
        elif (
            isinstance(value, list) and value and key in table and value[:-1] == before.get(key, [])
        ):
            table[key].append(value[-1])
        elif value != before.get(key):
            table[key] = value


def unreadable(path: Path, reason: str) -> InvalidError:
    return InvalidError(
        "config", f"{path}: {reason}.", hint="Mend the file; Synapse has left it as it is."
    )
