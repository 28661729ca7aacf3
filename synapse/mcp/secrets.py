"""A server's secrets, which the config never holds: it names a variable, or says `STORED`."""

import re
from collections.abc import Callable, Iterator

from synapse.config.fields import names_a_credential
from synapse.config.keys import Keys, slot
from synapse.config.process_env import ProcessEnv
from synapse.config.settings import McpServer
from synapse.core.errors import InvalidError
from synapse.core.redaction import Redactor, holds_a_credential, secrets_in

STORED = "${SYNAPSE_STORED}"
"""Stands for a secret that is kept with the keys, for this server and this place alone."""

_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
_LOOKS_SECRET = re.compile(
    r"://[^/]*:[^/]*@|^(Bearer|Basic) |^(sk-|gh[opsu]_|github_pat_|glpat-|xox.-|AKIA|eyJ)"
    r"|^(?=.*[0-9])[A-Za-z0-9_-]{32,}$"
    r'|(?i:(authorization|key|token|secret|password)(" *: *"[^"]{8}|=[^&\s]{16}))'
)
_A_SETTING = re.compile(r"(mode|type|method|tokens|enabled)$", re.IGNORECASE)
_A_PASSWORD = re.compile(r"[_-](pat|pass|pwd)$", re.IGNORECASE)
_INSIDE = re.compile(r"""(?<=[ "'=])[\w.+/-]{12,}""")

Rewrite = Callable[[str, str, str], str]
"""Takes a value's place, the name that it goes by, and the value. Gives what is to stand there."""


def hide_secrets(server: McpServer, stand_in: Rewrite) -> McpServer:
    def cleaned(place: str, label: str, value: str) -> str:
        is_path = value.startswith(("/", "./", "../"))
        is_named = _names_a_secret(label) and not is_path
        is_secret = value and (is_named or _LOOKS_SECRET.search(value) or holds_a_credential(value))
        return stand_in(place, label, value) if is_secret and not _VARIABLE.search(value) else value

    return _rewritten(server, cleaned)


def slot_of(name: str, server: McpServer, place: str) -> str:
    return slot(f"mcp:{name}", server.url or server.command or "", place)


def slots(name: str, server: McpServer) -> list[str]:
    return [slot_of(name, server, place) for place, value in _values(server) if STORED in value]


def variables(server: McpServer) -> list[str]:
    """Those of the user's that the server is given."""
    found = (match[1] for _, value in _values(server) for match in _VARIABLE.finditer(value))
    return sorted({variable for variable in found if f"${{{variable}}}" != STORED})


def filled(env: ProcessEnv, name: str, server: McpServer) -> tuple[McpServer, Redactor]:
    """The server with its values in place, and what takes them out of its answers again."""
    keys, secrets = Keys(env), list[tuple[str, str]]()

    def fill(place: str, label: str, text: str) -> str:
        def value_of(match: re.Match[str]) -> str:
            if match[0] == STORED:
                value = keys.find((), slot_of(name, server, place), in_keyring=True)[0]
                missing, hint = f"stored secret for {place}", "Remove the server, and add it again."
            else:
                value = env.variable(match[1]) or match[2]
                missing, hint = f"variable ${match[1]}", "Export it."
            if value is None:
                raise InvalidError(
                    "mcp", f"The MCP server {name!r} lacks the {missing}.", hint=hint
                )
            if match[0] == STORED or secrets_in({match[1]: value}) or _names_a_secret(label):
                bare = re.sub("^(Bearer|Basic) ", "", value)
                inside = [part for part in _INSIDE.findall(bare) if re.search("[0-9]", part)]
                secrets.extend((f"{name}:{place}", each) for each in (bare, *inside))
            return value

        return _VARIABLE.sub(value_of, text)

    result = _rewritten(server, fill)
    for header, value in result.headers.items():
        if not (value.isascii() and value.isprintable()):
            message = f"The header {header} of the MCP server {name!r} must be printable ASCII."
            raise InvalidError("mcp", message)
    return result, Redactor([*secrets, *secrets_in(env.variables).items()])


def _names_a_secret(label: str) -> bool:
    return bool(_A_PASSWORD.search(label)) or (
        names_a_credential(label) and not _A_SETTING.search(label)
    )


def _values(server: McpServer) -> Iterator[tuple[str, str]]:
    yield from (*server.env.items(), *server.headers.items())
    yield from ((f"ARG{number}", word) for number, word in enumerate(server.args, start=1))


def _rewritten(server: McpServer, rewrite: Rewrite) -> McpServer:
    env, headers = (
        {key: rewrite(key, key, value) for key, value in given.items()}
        for given in (server.env, server.headers)
    )
    arguments, flag = [], ""
    for number, word in enumerate(server.args, start=1):
        if named := re.fullmatch(r"([\w-]+)(=|: )(.*)", word):
            arguments.append(named[1] + named[2] + rewrite(f"ARG{number}", named[1], named[3]))
        else:
            arguments.append(rewrite(f"ARG{number}", "" if word[:2] == "--" else flag, word))
        flag = word if word.startswith("-") and not named else ""
    return server.model_copy(update={"env": env, "headers": headers, "args": arguments})
