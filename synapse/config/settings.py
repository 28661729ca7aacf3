"""The user's `config.toml`: its format, and reading and changing it without loss."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from synapse.core.errors import InvalidError
from synapse.core.modes import Mode
from synapse.store.files import locked, make_private_folder, opened_folder, replace_file

CONFIG_VERSION = 1
MAX_CONFIG_BYTES = 2**20


def _checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must start with http:// or https:// and name a host")
    if parts.username or parts.password:
        raise ValueError("it must not hold a user name or password")
    if not url.isprintable() or " " in url:
        raise ValueError("it must not hold spaces or control characters")
    # People paste the whole address of the endpoint as often as its base.
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return parts._replace(path=path, fragment="").geturl()


def _checked_variable(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("it must be the name of an environment variable, not its value")
    return name


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class ProviderSettings(Section):
    protocol: Literal["openai"] = "openai"
    base_url: Annotated[str, AfterValidator(_checked_url)]
    model: Annotated[str, Field(min_length=1)]
    api_key_env: Annotated[str, AfterValidator(_checked_variable)] | None = None
    context_window: Annotated[int, Field(ge=1000)] | None = None


class PermissionSettings(Section):
    mode: Mode = Mode.ASK


class Settings(Section):
    version: int = CONFIG_VERSION
    provider: str | None = None
    permissions: PermissionSettings = Field(default_factory=PermissionSettings)
    providers: dict[str, ProviderSettings] = Field(default_factory=dict)


def first_problem(error: ValidationError) -> tuple[str, str]:
    """The key at fault and what is wrong with it. Never its value, which might be a secret."""
    problem = error.errors()[0]
    wording = {"extra_forbidden": "unknown key", "missing": "it is missing"}
    reason = wording.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    return ".".join(map(str, problem["loc"])), reason


def load(path: Path) -> Settings:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except FileNotFoundError:
        return Settings.model_construct()
    except OSError as error:
        raise _invalid(path, str(error.strerror)) from error
    if len(data) > MAX_CONFIG_BYTES:
        raise _invalid(path, "it is larger than 1 MiB")
    try:
        document = tomllib.loads(data.decode("utf-8-sig"))
        if document.get("version", CONFIG_VERSION) != CONFIG_VERSION:
            raise _invalid(path, f"version: this Synapse reads version {CONFIG_VERSION} only")
        return Settings.model_validate(document)
    except UnicodeDecodeError:
        raise _invalid(path, "it is not saved as UTF-8") from None
    except RecursionError:
        raise _invalid(path, "it is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        raise _invalid(path, str(error)) from None
    except ValidationError as error:
        raise _invalid(path, ": ".join(first_problem(error))) from None


@contextmanager
def editing(path: Path) -> Iterator[Settings]:
    """Lock, load, and save what the block changed. If the block raises, nothing is saved."""
    import tomli_w

    path = path.resolve()  # A config kept among dotfiles stays a link.
    make_private_folder(path.parent)
    with opened_folder(path.parent) as folder, locked(folder):
        settings = load(path)
        yield settings
        text = tomli_w.dumps(settings.model_dump(mode="json", exclude_none=True))
        replace_file(folder, path.name, text.encode(), mode=0o600)


def _invalid(path: Path, reason: str) -> InvalidError:
    return InvalidError(
        "config", f"{path}: {reason}.", hint="Mend the file; Synapse has left it as it is."
    )
