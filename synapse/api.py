"""`synapse.run` and `synapse.stream`: `exec --jsonl` in a process of its own, with typed results.

In the caller's process, the workspace is usually on the import path, so a module that the model
wrote could be imported. A child process has no such path, and shares no signal handler, logger,
garbage collector or working directory with the caller.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import pydantic
from pydantic import TypeAdapter

from synapse.core import events
from synapse.core.errors import SynapseError
from synapse.core.events import Event
from synapse.core.result import RunResult as Result

__all__ = ["Event", "Options", "Result", "events", "run", "stream"]

_Path = str | os.PathLike[str]
_MAIN = "import sys; sys.path += {!r}; from synapse.cli.main import main; main()"
_LONGEST_LINE = 2**31


class Options(TypedDict, total=False):
    """The flags of `exec`. One that is repeated takes a list, and has a name in the plural."""

    cwd: _Path
    environ: Mapping[str, str]
    """In the place of `os.environ`."""
    files: Sequence[_Path]
    add_dirs: Sequence[_Path]
    provider: str
    model: str
    effort: str
    agent: str
    permission_mode: Literal["ask", "auto", "full-access"]
    read_only: bool
    allow: Sequence[str]
    deny: Sequence[str]
    protect: Sequence[str]
    allow_hosts: Sequence[str]
    env: Sequence[str]
    tools: Sequence[str]
    sandbox_backend: str
    pause_for_approval: bool
    checks: Sequence[str]
    check_rounds: int
    check_timeout: float
    output_schema: Mapping[str, Any]
    require_changes: bool
    review: bool
    review_model: str
    max_turns: int
    max_tokens: int
    max_cost: float
    timeout: float
    patch: _Path
    dry_run: bool
    rollback_on_failure: bool
    resume: str
    approve: bool
    reject: bool
    answer: str
    session_id: str
    ephemeral: bool


_FLAGS = {
    "cwd": "cd",
    **{name: name[:-1] for name in ("files", "add_dirs", "allow_hosts", "tools", "checks")},
}


def run(prompt: str = "", **options: Unpack[Options]) -> Result:
    """Carry out a task. A run that fails is a result too: look at its `status`.

    An exception in the caller, such as KeyboardInterrupt, stops the run, which is saved.
    """
    with _invocation("--json", prompt, options) as (command, settings):
        process = subprocess.Popen(command, **settings)
        try:
            printed = process.communicate()[0]
        except BaseException:
            process.terminate()
            process.communicate()
            raise
        found = _decode(printed) if printed.endswith(b"\n") else None
        return found if isinstance(found, Result) else _lost(process.returncode, settings)


async def stream(
    prompt: str = "", **options: Unpack[Options]
) -> AsyncGenerator[Event | Result, None]:
    """The same run's events, and last its result. Closing or cancelling this stops the run."""
    with _invocation("--jsonl", prompt, options) as (command, settings):
        process = await asyncio.create_subprocess_exec(*command, limit=_LONGEST_LINE, **settings)
        assert process.stdout is not None
        found: Event | Result | None = None
        try:
            while (line := await process.stdout.readline()).endswith(b"\n"):
                if isinstance(found := _decode(line), Event):
                    yield found
            await process.wait()
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGTERM)
                await process.communicate()
        yield found if isinstance(found, Result) else _lost(process.returncode, settings)


@contextmanager
def _invocation(
    form: str, prompt: str, options: Options
) -> Iterator[tuple[list[str], dict[str, Any]]]:
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := given.keys() - Options.__annotations__.keys():
        raise TypeError(f"There is no option {min(unknown)!r}.")
    with ExitStack() as stack:
        task, complaints = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        task.write(prompt.encode(errors="replace"))
        task.seek(0)
        if "output_schema" in given:
            schema = stack.enter_context(tempfile.NamedTemporaryFile("w"))
            json.dump(given["output_schema"], schema)
            schema.flush()
            given["output_schema"] = schema.name
        environ, session = given.pop("environ", None), given.pop("resume", None)
        flags = [flag for name, value in given.items() for flag in _flags(name, value)]
        words = ["exec", "-q", form, *flags]
        words = words if session is None else ["resume", *words[1:], "--", str(session), "-"]
        main = _MAIN.format([str(Path(file).parents[1]) for file in (__file__, pydantic.__file__)])
        streams = {"stdin": task, "stdout": subprocess.PIPE, "stderr": complaints}
        yield [sys.executable, "-E", "-P", "-c", main, *words], {"env": environ, **streams}


def _flags(name: str, value: object) -> list[str]:
    flag = "--" + _FLAGS.get(name, name).replace("_", "-")
    if isinstance(value, bool):
        return [flag] if value else []
    values = value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
    return [
        f"{flag}={os.fspath(each) if isinstance(each, os.PathLike) else each}" for each in values
    ]


def _decode(line: bytes) -> Event | Result:
    document = json.loads(line)
    return _adapter(document["type"]).validate_python(document)


@cache
def _adapter(kind: str) -> TypeAdapter[Event | Result]:
    return TypeAdapter({each.type: each for each in Event.__subclasses__()}.get(kind, Result))


def _lost(code: int | None, settings: dict[str, Any]) -> Result:
    settings["stderr"].seek(0)
    last = settings["stderr"].read().decode(errors="replace").strip().rpartition("\n")[2]
    message = f"Synapse's process ended with {code}, and gave no result. {last}".strip()
    return Result().failed(SynapseError("internal", message))
