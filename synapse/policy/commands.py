"""Parsing shell commands so that rules can be matched against them. Nothing is run or expanded."""

import os
import re
import shlex

_TOKEN = re.compile(
    r"""(?P<harmless>(?:[12]?>&[12]|(?:[12&]?>>?|<)\ ?/dev/null)(?=[ \t\n;|&]|$))
      | (?P<separator>&&|\|\||[;|\n])
      | (?P<literal>'[^']*' | "(?:[^"$`\\]|\\.)*" | \\. | [^'"$`\\;|&<>()\n\#] | (?<=\w)\#)""",
    re.VERBOSE | re.DOTALL,
)
_ASSIGNMENT = re.compile(r"\w+\+?=")
_KEYWORDS = frozenset({"!", "{", "if", "then", "elif", "else", "while", "until", "do"})
_WRAPPERS = frozenset(
    {"sudo", "doas", "env", "command", "builtin", "exec", "nohup", "time", "nice", "setsid"}
    | {"timeout", "xargs", "stdbuf", "busybox"}
)
"""Programs that run another command, which follows their own options."""
_OPTIONS_WITH_VALUES = frozenset({"-u", "-g", "-C", "-s", "-I"})
_INTERPRETERS = frozenset({"bash", "sh", "zsh", "dash", "eval"})
_MAX_DEPTH = 4
_MAX_PREFIX_WORDS = 32


def plain_commands(text: str) -> list[str] | None:
    """Split a chain into its commands. Return None if its words do not show all that it does.

    This decides what an allow rule covers, so anything that it does not understand gives None:
    substitutions, variables, subshells, background jobs and redirections to files.
    """
    commands = [""]
    position = 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            return None
        position = token.end()
        if token["separator"]:
            commands.append("")
        elif token["literal"]:
            commands[-1] += token[0]
    return [command.strip() for command in commands if command.strip()]


def possible_commands(text: str, depth: int = 0) -> list[list[str]]:
    """Return the words of every command that `text` seems to run, however chained or wrapped.

    This is a best effort, for deny rules: a script or a variable can always hide a command.
    """
    can_recurse = depth < _MAX_DEPTH
    commands: list[list[str]] = []
    for words in _split_chain(text):
        for command in _unwrap(words):
            commands.append(command)
            if can_recurse and command[0] in _INTERPRETERS:
                script = " ".join(word for word in command[1:] if not word.startswith("-"))
                commands += possible_commands(script, depth + 1)
        if can_recurse:
            # A substitution in double quotes is still inside one word.
            for word in words:
                if substitution := re.search(r"(?:\$\(|`)(.*)", word, re.DOTALL):
                    commands += possible_commands(substitution[1], depth + 1)
    return commands


def _split_chain(text: str) -> list[list[str]]:
    """Split `text` at the shell's control operators, and each command into its words."""
    lexer = shlex.shlex(text.replace("\\\n", ""), posix=True, punctuation_chars=";|&()<>`\n")
    lexer.whitespace = " \t\r"
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        words = list(lexer)
    except ValueError:  # A lone quote, as in a comment or a here-document.
        unquoted = re.sub(r"""["'\\]""", "", text)
        words = re.findall(r"[;|&()<>`\n]+|[^\s;|&()<>`]+", unquoted)
    commands: list[list[str]] = [[]]
    for word in words:
        if _is_separator(word):
            commands.append([])
        else:
            commands[-1].append(word)
    return commands


def _is_separator(word: str) -> bool:
    """Return whether `word` is an operator other than a redirection."""
    is_operator = word != "" and not word.strip(";|&()<>`\n")
    return is_operator and not re.fullmatch(r"&?[<>]+[&|]?", word)


def _unwrap(words: list[str]) -> list[list[str]]:
    """Return a command and, if it is a wrapper such as `sudo`, the command that it runs.

    Each is returned both as written and with its program's base name.
    """
    commands: list[list[str]] = []
    for index, word in enumerate(words[:_MAX_PREFIX_WORDS]):
        is_after_wrapper = bool(commands)
        is_option = is_after_wrapper and word[:1] in "-0123456789"
        if is_option and words[index - 1] == "command" and word.lower() == "-v":
            break  # `command -v` only looks a program up.
        if is_option or word in _KEYWORDS or _ASSIGNMENT.match(word):
            continue
        is_option_value = is_after_wrapper and words[index - 1] in _OPTIONS_WITH_VALUES
        program = os.path.basename(word)
        commands += [[name, *words[index + 1 :]] for name in {word, program}]
        if not (is_option_value or program in _WRAPPERS):
            break
    return commands
