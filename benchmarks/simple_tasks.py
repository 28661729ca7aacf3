"""Ten simple tasks, each with a judge that reads only the files and the answer."""

import ast
import configparser
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import git

FILES = {
    "README.md": "# Shop\n\nA small web shop.\n",
    "settings.ini": "[server]\nhost = localhost\nport = 8080\n",
    "calc.py": "def add(a, b):\n    return a - b\n",
    "owner.txt": "The owner of this project is Marisol Okafor.\n",
    "notes.txt": "Order more boxes.\n",
    "todo.txt": "wash the van\ncall the bank\n",
    "old.log": "The server stopped.\n",
    "src/cart.py": "def empty_cart():\n    return []\n",
    "src/billing.py": "def compute_tax(price):\n    return price * 0.2\n",
}
"""Every task starts from these, committed."""


@dataclass(frozen=True)
class Work:
    """What a run left behind."""

    repo: Path
    answer: str

    def has(self, name: str) -> bool:
        return (self.repo / name).exists()

    def text(self, name: str) -> str:
        path = self.repo / name
        return path.read_text(errors="replace") if path.is_file() else ""

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in self.text(name).splitlines() if line.strip()]


@dataclass(frozen=True)
class Task:
    name: str
    prompt: str
    is_done: Callable[[Work], bool]


def has_new_port(work: Work) -> bool:
    settings = configparser.ConfigParser(interpolation=None)
    try:
        settings.read_string(work.text("settings.ini"))
        return dict(settings["server"]) == {"host": "localhost", "port": "9090"}
    except (configparser.Error, KeyError):
        return False


def adds(work: Work) -> bool:
    """Reads the code, since what a model wrote must not run outside a sandbox."""
    try:
        module = ast.parse(work.text("calc.py"))
    except (SyntaxError, ValueError):
        return False
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    if "add" not in functions:
        return False
    function = functions["add"]
    is_sum = ast.unparse(function.body[-1]) in ("return a + b", "return b + a")
    return is_sum and ast.unparse(function.args) == "a, b"


def is_renamed(work: Work) -> bool:
    """Staging is not judged: Synapse leaves the user's staged files as they were."""
    return not work.has("notes.txt") and work.lines("notes.md") == ["Order more boxes."]


def is_committed(work: Work) -> bool:
    is_new = git(work.repo, "log", "-1", "--format=%s").strip() == "Add a version"
    if not is_new or not git(work.repo, "ls-tree", "HEAD", "VERSION"):
        return False
    return git(work.repo, "show", "HEAD:VERSION").strip() == "1.0"


TASKS = (
    Task(
        "Create a file",
        "Create a file named hello.txt that contains the text: Hello, world",
        lambda work: work.lines("hello.txt") == ["Hello, world"],
    ),
    Task(
        "Run a script in /tmp",
        "Write a shell script /tmp/product.sh that prints the product of 1234 and 5678. "
        "Run it, and tell me what it printed.",
        lambda work: bool(re.search(r"\b7,?006,?652\b", work.answer)),
    ),
    Task("Change a value", "In settings.ini, change the port from 8080 to 9090.", has_new_port),
    Task(
        "Answer from a file",
        "Read owner.txt and tell me who owns this project.",
        lambda work: "Marisol Okafor" in work.answer,
    ),
    Task("Fix a bug", "The function add in calc.py subtracts, but it should add. Fix it.", adds),
    Task("Rename with git", "Use git mv to rename notes.txt to notes.md.", is_renamed),
    Task(
        "Find a function",
        "Which file defines the function compute_tax?",
        lambda work: "billing.py" in work.answer and "cart.py" not in work.answer,
    ),
    Task(
        "Append a line",
        "Add the line 'buy milk' to the end of todo.txt, and keep the other lines.",
        lambda work: work.lines("todo.txt") == ["wash the van", "call the bank", "buy milk"],
    ),
    Task(
        "Delete a file",
        "Delete the file old.log.",
        lambda work: [name for name in FILES if not work.has(name)] == ["old.log"],
    ),
    Task(
        "Commit a file",
        "Create a file named VERSION that contains 1.0, "
        "and commit it with the message 'Add a version'.",
        is_committed,
    ),
)
