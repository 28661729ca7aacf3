"""What sets `synapse fix` apart from other strict runs: it needs no prompt, and maybe no model."""

from dataclasses import replace

from synapse.runtime.options import RunOptions, Task
from synapse.session.state import SessionState

NOTHING_TO_FIX = "The checks pass already."

_DEFAULT_PROMPT = "Make the checks pass."


def with_default_prompt(task: Task, options: RunOptions, state: SessionState) -> Task:
    """Give a `fix` its prompt, unless it has one or continues an unfinished one."""
    result = state.last_result()
    is_finished = state.current_prompt() is None or (result and result.status == "completed")
    if options.fix and is_finished and not task.prompt:
        return replace(task, prompt=_DEFAULT_PROMPT)
    return task


def only_asks_for_passing_checks(task: Task, options: RunOptions) -> bool:
    """Say whether this is a `fix` that has nothing to do if its checks pass already."""
    asks_for_more = options.prove or options.require_changes or options.hidden_checks
    has_own_task = task.prompt != _DEFAULT_PROMPT or options.output_schema is not None
    return options.fix and not (asks_for_more or has_own_task)
