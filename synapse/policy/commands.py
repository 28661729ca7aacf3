"""Reads shell commands for the rules that name them. It never runs or expands anything."""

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
_OPTIONS_WITH_VALUES = frozenset({"-u", "-g", "-C", "-s", "-I"})
_INTERPRETERS = frozenset({"bash", "sh", "zsh", "dash", "eval"})
_MAX_DEPTH = 4
_MAX_PREFIX_WORDS = 32


def plain_commands(text: str) -> list[str] | None:
    """The commands in a chain, or None if it holds anything whose effect the words do not show.

    This decides what an allow rule covers, so whatever it does not understand gives None:
    substitutions, variables, subshells, background jobs and redirections to files.
    """
    commands, position = [""], 0
    while position < len(text):
        if (token := _TOKEN.match(text, position)) is None:
            return None
        position = token.end()
        if token["separator"]:
            commands.append("")
        elif token["literal"]:
            commands[-1] += token[0]
    return [command.strip() for command in commands if command.strip()]


def possible_commands(text: str, depth: int = 0) -> list[list[str]]:
    """The words of every command that `text` seems to run, however it is chained or wrapped.

    This is a best effort, for deny rules: a script or a variable can always hide a command.
    """
    found: list[list[str]] = []
    for words in _chained(text):
        for command in _unwrapped(words):
            found.append(command)
            if depth < _MAX_DEPTH and command[0] in _INTERPRETERS:
                script = " ".join(word for word in command[1:] if not word.startswith("-"))
                found += possible_commands(script, depth + 1)
        for word in words if depth < _MAX_DEPTH else ():
            if inner := re.search(r"(?:\$\(|`)(.*)", word, re.DOTALL):  # In double quotes.
                found += possible_commands(inner[1], depth + 1)
    return found


def _chained(text: str) -> list[list[str]]:
    lexer = shlex.shlex(text.replace("\\\n", ""), posix=True, punctuation_chars=";|&()<>`\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        words = list(lexer)
    except ValueError:  # A lone quote, as in a comment or a here-document.
        words = re.findall(r"[;|&()<>`\n]+|[^\s;|&()<>`]+", re.sub(r"""["'\\]""", "", text))
    commands: list[list[str]] = [[]]
    for word in words:
        if word and not word.strip(";|&()<>`\n") and not re.fullmatch(r"&?[<>]+[&|]?", word):
            commands.append([])
        else:
            commands[-1].append(word)
    return commands


def _unwrapped(words: list[str]) -> list[list[str]]:
    """A command as written and under its program's bare name, then what a wrapper runs."""
    found: list[list[str]] = []
    for at, word in enumerate(words[:_MAX_PREFIX_WORDS]):
        is_option = bool(found) and word[:1] in "-0123456789"
        if is_option and (words[at - 1], word.lower()) == ("command", "-v"):  # It only looks.
            break
        if is_option or word in _KEYWORDS or _ASSIGNMENT.match(word):
            continue
        is_value = bool(found) and words[at - 1] in _OPTIONS_WITH_VALUES
        found += [[name, *words[at + 1 :]] for name in {word, os.path.basename(word)}]
        if not (is_value or os.path.basename(word) in _WRAPPERS):
            break
    return found
