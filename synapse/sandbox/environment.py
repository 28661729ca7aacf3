"""The environment variables that a command gets."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

PATH = "/usr/local/bin:/usr/bin:/bin"

_UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    # Python trusts cached bytecode if the source has the same size and second of modification,
    # so a quick one-character fix would be tested as if it had not been made.
    "PYTHONDONTWRITEBYTECODE": "1",
}
_PASSED_IN = frozenset(
    {
        *("PATH", "LANG", "LANGUAGE", "TZ", "CI", "USER", "LOGNAME", "SOURCE_DATE_EPOCH"),
        *("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYENV_ROOT", "PYENV_VERSION"),
        *("NVM_DIR", "NVM_BIN", "NODE_PATH", "NODE_ENV", "RBENV_ROOT", "ASDF_DATA_DIR"),
        *("CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "GOROOT", "GOPATH", "JAVA_HOME"),
        "LD_LIBRARY_PATH",
    }
)


def for_host(env: Mapping[str, str], provider_secrets: list[str]) -> dict[str, str]:
    """The user's own environment, but for the model providers' keys."""
    kept = {name: value for name, value in env.items() if value.strip() not in provider_secrets}
    return kept | _UNATTENDED


def for_sandbox(env: Mapping[str, str], home: str) -> dict[str, str]:
    """An allowlist, because a secret can go by any name."""
    kept = {
        name: value for name, value in env.items() if name in _PASSED_IN or name.startswith("LC_")
    }
    defaults = {"PATH": PATH, "LANG": "C.UTF-8"}
    return defaults | kept | _UNATTENDED | {"HOME": home, "TMPDIR": "/tmp"}


def for_proxy(port: int) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    settings = {"http_proxy": url, "https_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"}
    return (
        settings
        | {name.upper(): url for name, url in settings.items()}
        | {"NODE_USE_ENV_PROXY": "1"}
    )


def certificates(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that name a company's certificate authority, without which TLS would fail."""
    names = (
        "SSL_CERT_FILE",
        "REQUESTS_CA_BUNDLE",
        "CURL_CA_BUNDLE",
        "PIP_CERT",
        "NODE_EXTRA_CA_CERTS",
    )
    return {n: env[n] for n in names if os.path.isabs(env.get(n, "")) and os.path.isfile(env[n])}


def only_certificates(bundle: Path) -> bytes:
    """A bundle without any private key that is kept in the same file."""
    pattern = rb"-----BEGIN (?:TRUSTED )?CERTIFICATE-----[^-]*-----END [A-Z ]+-----"
    return b"".join(block + b"\n" for block in re.findall(pattern, bundle.read_bytes()))
