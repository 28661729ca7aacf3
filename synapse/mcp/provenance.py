"""Whether a server may run code that lies in the workspace, where the model can write.

It errs towards yes. What it misses is caught another way: a server on the host starts outside
the workspace and without it on PATH, so that no search for a module or a package can lead there.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from synapse.config.settings import McpServer
from synapse.workspace.files import passes_through, real

_DATA = re.compile(r"\.(db|sqlite3?|duckdb|log|jsonl|ndjson|csv|tsv|pid)$", re.IGNORECASE)
_CODE = re.compile(r"\.(py[cz]?|[cm]?[jt]sx?|sh|rb|pl|php|jar|go|lua|so|wasm)$", re.IGNORECASE)
_HOME = re.compile(r"(?<![\w./~-])~(?![\w.-])|\$HOME\b|\$\{HOME\}")
_PROJECT_RUNNERS = re.compile(
    r"(npm|pnpm|yarn|bun|deno|uv|poetry|pdm|pipenv|hatch|pixi) (.* )?(run|start|task|exec)( |$)"
    r"|(yarn|cargo|make|just|bundle|mvn|gradle|dotnet|mix)( |$)|go run |docker.compose "
)


def is_data(word: str) -> bool:
    return bool(_DATA.search(word))


def as_a_shell_reads(server: McpServer, home: Path) -> McpServer:
    """With the home folder spelled out, for a look at the paths that it names."""

    def spelled(text: str) -> str:
        return _HOME.sub(lambda _: str(home), text)

    env = {name: spelled(value) for name, value in server.env.items()}
    return server.model_copy(update={"args": list(map(spelled, server.args)), "env": env})


def pieces(value: str) -> list[str]:
    """What could be a path: the whole, an option's value, or a part of a list or a shell line."""
    parts = [value, value.partition("=")[2]]
    is_one_path = any(map(_is_one_path, parts))
    parts += re.split("[:,]" if is_one_path else r"""[\s=:,;'"()&|<>]+""", value)
    return [part for part in dict.fromkeys(parts) if part and "\0" not in part]


def _is_one_path(text: str) -> bool:
    folder, name = os.path.split(text)
    return text[:1] == "/" and os.path.isdir(folder) and (" " not in name or os.path.exists(text))


def tie_to(roots: Sequence[Path], program: str, server: McpServer, cwd: Path) -> str | None:
    """What ties a server to the workspace, in a few words. None if nothing does."""

    def is_inside(path: Path) -> bool:
        return any(map(real(path).is_relative_to, roots)) or passes_through(path, roots)

    if is_inside(Path(program)):
        return program
    line = " ".join([os.path.basename(program), *server.args])
    if is_inside(cwd) and _PROJECT_RUNNERS.match(line):
        return f"the project that {line.partition(' ')[0]} runs"
    # NODE_ENV=test does not mean the folder `test`.
    env = (v for k, v in server.env.items() if k != "PATH" and ("PATH" in k or not v.isalnum()))
    for value in (*server.args, *env):
        if any(_names(value, root) for root in roots) and not is_data(value):
            return value
        for word in pieces(value):
            if any(map(is_inside, _meanings(word, cwd))):
                return word
    return _editable_install(Path(program), roots)


def _names(text: str, root: Path) -> bool:
    return bool(re.search(rf"{re.escape(str(root))}(?![\w.-])", text))


def _meanings(word: str, cwd: Path) -> Iterator[Path]:
    """The word as a file, a Python module and a Node package, where it is one."""
    if word.startswith(("/", "-")):
        yield from [Path(word)] if word[0] == "/" and not is_data(word) else []
        return
    if word.startswith(("./", "../")) or is_data(word) or _CODE.search(word):
        yield cwd / word
    module, package = word.partition(".")[0], re.sub(r"(?<=.)@.*", "", word)
    names = [word, *([module, f"{module}.py"] if module.isidentifier() else [])]
    paths = [cwd / name for name in names]
    paths += [
        folder / "node_modules" / where / package
        for folder in (cwd, *cwd.parents)
        for where in ("", ".bin")
    ]
    yield from filter(os.path.lexists, paths)


def _editable_install(program: Path, roots: Sequence[Path]) -> str | None:
    """`pip install -e .` leaves a pointer to the workspace in an environment outside it."""
    for prefix in {program.parent.parent, real(program).parent.parent}:
        for pattern in ("*.pth", "__editable__*.py"):
            for pointer in prefix.glob(f"lib/python*/site-packages/{pattern}"):
                with suppress(OSError):
                    text = os.fsdecode(pointer.read_bytes())
                    if any(_names(text, root) for root in roots):
                        return f"the editable install {pointer.name}"
    return None
