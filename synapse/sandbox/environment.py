"""The environment variables that a command gets."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

PATH = "/usr/local/bin:/usr/bin:/bin"
"""The search path to use when there is no other."""

_UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    # Python trusts cached bytecode if the source has the same size and second of modification,
    # so a quick one-character fix would be tested as if it had not been made.
    "PYTHONDONTWRITEBYTECODE": "1",
    # Python buffers what it prints to a pipe, and a timeout or a stopped job would lose that.
    "PYTHONUNBUFFERED": "1",
}
_ALLOWED_NAMES = frozenset(
    {
        *("PATH", "LANG", "LANGUAGE", "TZ", "CI", "USER", "LOGNAME", "SOURCE_DATE_EPOCH"),
        *("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYENV_ROOT", "PYENV_VERSION"),
        *("NVM_DIR", "NVM_BIN", "NODE_PATH", "NODE_ENV", "RBENV_ROOT", "ASDF_DATA_DIR"),
        *("CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "GOROOT", "GOPATH", "JAVA_HOME"),
        "LD_LIBRARY_PATH",
    }
)
_CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
)


def for_host(env: Mapping[str, str], provider_secrets: list[str]) -> dict[str, str]:
    """Return the variables for a command on the host: the user's, without the providers' keys."""
    kept = {name: value for name, value in env.items() if value.strip() not in provider_secrets}
    return kept | _UNATTENDED


def for_sandbox(env: Mapping[str, str], home: str) -> dict[str, str]:
    """Return the variables for a sandboxed command.

    Only allowlisted names are passed in, because a secret can have any name.
    """
    kept = {
        name: value
        for name, value in env.items()
        if name in _ALLOWED_NAMES or name.startswith("LC_")
    }
    defaults = {"PATH": PATH, "LANG": "C.UTF-8"}
    return defaults | kept | _UNATTENDED | {"HOME": home, "TMPDIR": "/tmp"}


def for_proxy(port: int) -> dict[str, str]:
    """Return the variables that send a command's requests to the proxy on a loopback port."""
    url = f"http://127.0.0.1:{port}"
    lower_case = {"http_proxy": url, "https_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"}
    upper_case = {name.upper(): value for name, value in lower_case.items()}
    return lower_case | upper_case | {"NODE_USE_ENV_PROXY": "1"}


def certificate_bundles(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that name an existing certificate bundle.

    Behind a company's own certificate authority, TLS would fail without these.
    """
    bundles = {}
    for name in _CERTIFICATE_VARIABLES:
        path = env.get(name, "")
        if os.path.isabs(path) and os.path.isfile(path):
            bundles[name] = path
    return bundles


def read_certificates(bundle: Path) -> bytes:
    """Return the certificates in a bundle, without any private key that is in the same file."""
    pattern = rb"-----BEGIN (?:TRUSTED )?CERTIFICATE-----[^-]*-----END [A-Z ]+-----"
    return b"".join(block + b"\n" for block in re.findall(pattern, bundle.read_bytes()))
