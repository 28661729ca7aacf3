"""Splitting shell code into commands, with what becomes of each one's output and exit status.

`policy.commands` drops the operators between commands, which are the point here.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field

UNKNOWN = "\0"
"""Stands in a word for text that only running the code would give."""
OPENERS = frozenset({"(", "{", "if", "for", "while", "until", "case"})
CLOSERS = frozenset({")", "}", "fi", "done", "esac"})
SUBSTITUTED = "$()"
"""The ending of the `)` that closes a substitution."""

_KEYWORDS = frozenset({"{", "!", "if", "then", "elif", "else", "while", "until", "do"})
_MAX_NESTING = 32
_EXPANSION = r"(?P<open>\$\(|`) | \\(?P<escaped>.) | (?P<variable>\$\{[^{}\n]*\})"
_TOKEN = re.compile(
    _EXPANSION
    + r"""| (?P<space>[ \t]+) | (?P<process>[<>]\() | '(?P<quoted>[^']*)'? | (?P<double>")
      | (?P<redirect>\d?<<<|\d?<<-?|\d?[<>]&|&>>?|\d?>[>|]?|\d?<)
      | (?P<operator>&&|\|\||\|&?|;;|[;&\n()])
      | (?P<text>[^\s"'`$\\;&|()<>]+|.)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED_TOKEN = re.compile(
    _EXPANSION + r"""| (?P<double>") | (?P<text>[^"`$\\]+|.)""", re.VERBOSE | re.DOTALL
)
_LINE = re.compile(r"[^\n]*")


@dataclass
class Command:
    """A simple command. A keyword or a parenthesis is a command of its own."""

    words: list[str] = field(default_factory=list)
    stdin: str = ""
    stdout: str = ""
    ending: str = ""
    """The operator that follows it. A newline is given as `;`."""

    @property
    def program(self) -> str:
        return self.words[0] if self.words else ""


class _TooDeep(Exception):
    pass


def parse(text: str) -> list[Command]:
    """Return the commands in `text`. Those of a substitution come first, in parentheses."""
    parser = _Parser(text)
    with suppress(_TooDeep):
        parser.commands_until("", 0)
    return parser.commands


class _Parser:
    def __init__(self, text: str) -> None:
        self.commands: list[Command] = []
        self._text = text
        self._position = 0
        self._here_documents: list[str] = []

    def commands_until(self, closer: str, depth: int) -> None:
        if depth > _MAX_NESTING:
            raise _TooDeep
        command = Command()
        redirect = ""
        while token := _TOKEN.match(self._text, self._position):
            if token[0] == closer:
                self._position = token.end()
                break
            if token[0].startswith("#"):
                self._skip_line()
            elif token["space"] or token["escaped"] == "\n":
                self._position = token.end()
            elif token["redirect"]:
                self._position = token.end()
                redirect = token[0]
            elif token["operator"]:
                self._position = token.end()
                command = self._operator(command, token[0], depth)
            else:
                command = self._add_word(command, self._word(closer, depth), redirect)
                redirect = ""
        self._finish(command, ";")

    def _operator(self, command: Command, operator: str, depth: int) -> Command:
        """End `command`, and return the next."""
        if operator == "(":
            is_array = bool(command.words) and command.words[-1].endswith("=")
            start = len(self.commands)
            self.commands.append(Command(["("]))
            self.commands_until(")", depth + 1)
            if is_array:
                del self.commands[start:]
                return command
            return Command([")"])
        if operator == ")" and command.program != "case":
            return Command()  # The words were a pattern of `case`.
        self._finish(command, {"\n": ";", "|&": "|"}.get(operator, operator))
        if operator == "\n":
            self._skip_here_documents()
        return Command()

    def _add_word(self, command: Command, word: str, redirect: str) -> Command:
        """Add a word, and return the command that the next one belongs to."""
        if redirect in ("<<", "<<-"):
            self._here_documents.append(word)
        elif redirect == "<":
            command.stdin = word
        elif redirect.lstrip("1&") in (">", ">>", ">|"):
            command.stdout = word
        elif redirect:
            pass
        elif word in _KEYWORDS and command.words in ([], [")"]):
            self._finish(command, ";")
            self.commands.append(Command([word]))
            return Command()
        else:
            command.words.append(word)
        return command

    def _word(self, closer: str, depth: int) -> str:
        pieces = []
        pattern = _TOKEN
        while token := pattern.match(self._text, self._position):
            kind = token.lastgroup or ""
            if kind in ("space", "redirect", "operator"):
                break
            if token[0] == closer and pattern is _TOKEN:
                break
            self._position = token.end()
            if kind == "double":
                pattern = _QUOTED_TOKEN if pattern is _TOKEN else _TOKEN
            elif kind in ("open", "process"):
                self.commands.append(Command(["("]))
                self.commands_until("`" if token[0] == "`" else ")", depth + 1)
                self.commands.append(Command([")"], ending=SUBSTITUTED))
                pieces.append(UNKNOWN)
            elif token["escaped"] != "\n":
                pieces.append(token[kind])
        return "".join(pieces)

    def _finish(self, command: Command, ending: str) -> None:
        if command.words:
            command.ending = ending
            self.commands.append(command)

    def _skip_line(self) -> str:
        line = _LINE.match(self._text, self._position)
        assert line is not None
        self._position = line.end()
        return line[0]

    def _skip_here_documents(self) -> None:
        for delimiter in self._here_documents:
            while self._position < len(self._text):
                line = self._skip_line()
                self._position += 1
                if line.strip() == delimiter:
                    break
        self._here_documents.clear()
