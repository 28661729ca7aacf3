"""Takes the secrets out of an imported MCP server, since the config never holds one."""

import re

from synapse.config.fields import VARIABLE_IN_HEADER, is_secret_name
from synapse.config.settings import McpServer

_LOOKS_SECRET = re.compile(
    r"://[^/]*:[^/]*@|^(Bearer|Basic) |^(sk-|gh[opsu]_|github_pat_|glpat-|xox.-|AKIA|eyJ)"
    r"|^(?=.*[0-9])[A-Za-z0-9_-]{32,}$"
)


def hide_secrets(name: str, server: McpServer) -> dict[str, str]:
    """Put a `${VARIABLE}` in the place of each. Returns what each variable stands for."""
    replaced = {}

    def cleaned(label: str, value: str, place: str) -> str:
        is_secret = is_secret_name(label) or label.endswith("_PAT") or _LOOKS_SECRET.search(value)
        if not (value and is_secret) or re.search(VARIABLE_IN_HEADER, value):
            return value
        variable = re.sub("[^A-Z0-9]", "_", f"MCP_{name}_{place}".upper())
        replaced[variable] = label or "an argument"
        return f"${{{variable}}}"

    server.env = {key: cleaned(key, value, key) for key, value in server.env.items()}
    server.headers = {key: cleaned(key, value, key) for key, value in server.headers.items()}
    arguments, flag = [], ""
    for number, word in enumerate(server.args, start=1):
        if named := re.fullmatch(r"([\w-]+)(=|: )(.*)", word):
            arguments.append(named[1] + named[2] + cleaned(named[1], named[3], f"ARG{number}"))
        else:
            arguments.append(word if word[:2] == "--" else cleaned(flag, word, f"ARG{number}"))
        flag = word if word.startswith("-") and not named else ""
    server.args = arguments
    return replaced
