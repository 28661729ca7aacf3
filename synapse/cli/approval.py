"""Asks the person at the terminal whether a call may run."""

import os
import termios
from functools import partial

from synapse.agent.authority import Answer, Approver
from synapse.cli import output
from synapse.cli.task_input import readable
from synapse.config.process_env import ProcessEnv
from synapse.core.messages import Pending
from synapse.core.text import visible

PROMPT = "Allow it? [y] once  [n] deny  [a] full access for this run: "
ANSWERS: dict[str, Answer] = {
    "y": "once",
    "yes": "once",
    "n": "deny",
    "no": "deny",
    "": "deny",
    "a": "full-access",
}


def terminal_approver(env: ProcessEnv) -> Approver | None:
    """None if nobody is there. It reads /dev/tty, since stdin may be the task."""
    if env.variable("CI") or not os.isatty(output.STDERR):
        return None
    try:
        return partial(_ask, os.open("/dev/tty", os.O_RDWR))
    except OSError:
        return None


def describe(question: Pending) -> str:
    """Nothing is shortened: what a person approves must be what they saw."""
    details = "\n".join(filter(None, (question.summary, question.preview)))
    reason = f" ({visible(question.reason)})" if question.reason else ""
    indented = (f"  │ {line}" for line in visible(details).split("\n"))
    return "\n".join([f"{question.tool}{reason}:", *indented])


async def _ask(terminal: int, question: Pending) -> Answer:
    termios.tcflush(terminal, termios.TCIFLUSH)  # Keys typed earlier were not meant for this.
    output.write(terminal, f"\n{describe(question)}\n")
    while True:
        output.write(terminal, PROMPT)
        await readable(terminal)
        typed = os.read(terminal, 1024).decode(errors="replace").strip().lower()
        if typed in ANSWERS:
            return ANSWERS[typed]
