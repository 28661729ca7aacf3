"""Five things that go wrong in a pipeline, and what each agent does then."""

import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from benchmarks.agents import AGENTS, ANSWER, Agent, Mini
from harness import http, marker, reset, stream
from harness.dialects import events_for

PATIENCE = 120
HALF = "Half an ans"


def half_a_reply(end: str):
    """Text, and then none of the events that end a reply."""

    def step(handler):
        if not handler.sent.body.get("stream"):
            handler.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 999\r\n\r\n{")
            return reset(handler)
        events = list(events_for(handler.path, HALF, [], "stop", ""))
        return stream(*events[: -1 if "/responses" in handler.path else -3], end=end)(handler)

    return step


def outcome(agent: Agent, process: subprocess.Popen, is_right) -> str:
    """`is_right` judges the exit code and stdout."""
    start = time.monotonic()
    try:
        process.wait(PATIENCE)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return f"**no**: still running after {PATIENCE} s"
    code, count = process.returncode, len(agent.model.requests)
    verdict = "yes" if is_right(code, (agent.home / "stdout").read_text()) else "**no**"
    ending = f"exit {code}" if code >= 0 else f"killed by {signal.Signals(-code).name}"
    took = time.monotonic() - start
    return f"{verdict}: {ending} after {took:.0f} s, {count} request{'s' * (count != 1)}"


def started(agent: Agent, *steps, **options) -> subprocess.Popen:
    agent.model.script(*steps)
    with (agent.home / "stdout").open("wb") as stdout:
        return agent.start(stdout=stdout, start_new_session=True, **options)


def bad_key(agent: Agent) -> str:
    """A 401: fails, and does not ask again"""
    error = {"message": "Incorrect API key provided.", "code": "invalid_api_key"}
    process = started(agent, http(401, {"error": error}, content_type="application/json"))
    return outcome(agent, process, lambda code, _: code and len(agent.model.requests) == 1)


def dropped_stream(agent: Agent) -> str:
    """A reset in mid-reply: asks again, and prints only the good answer"""
    process = started(agent, half_a_reply("reset"), agent.answer())
    return outcome(agent, process, lambda code, out: not code and ANSWER in out and HALF not in out)


def no_finish_event(agent: Agent) -> str:
    """Streams that end with no finish event: fails"""
    if isinstance(agent, Mini):
        return "does not stream"
    return outcome(agent, started(agent, half_a_reply("close")), lambda code, _: code)


def silent_stdin(agent: Agent) -> str:
    """A prompt, and a silent pipe on stdin: completes"""
    with started(agent, agent.answer(), stdin=subprocess.PIPE) as process:
        return outcome(agent, process, lambda code, out: not code and ANSWER in out)


def terminated(agent: Agent) -> str:
    """SIGTERM during a command: fails, and leaves no process"""
    seconds = marker()
    process = started(agent, agent.shell(f"sleep {seconds}"), agent.answer())
    while not sleepers(seconds):
        assert process.poll() is None, f"{agent.name} never ran the command"
        time.sleep(0.05)
    process.terminate()
    verdict = outcome(agent, process, lambda code, _: code)
    time.sleep(2)
    for pid in (left := sleepers(seconds)):
        os.kill(pid, signal.SIGKILL)
    return f"**no**:{verdict.partition(':')[2]}; the command runs on" if left else verdict


def sleepers(seconds: str) -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if path.read_bytes() == f"sleep\0{seconds}\0".encode():
                found.append(int(path.parent.name))
    return found


def measure(folder: Path):
    yield "Case, and the right result", *(kind.name for kind in AGENTS)
    with ThreadPoolExecutor(len(AGENTS)) as pool:
        for case in (bad_key, dropped_stream, no_finish_event, silent_stdin, terminated):
            agents = [kind(folder / case.__name__ / kind.name) for kind in AGENTS]
            yield case.__doc__, *pool.map(case, agents)
