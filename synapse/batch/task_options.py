"""Derives one task's run options from those of the whole batch."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from synapse.batch.tasks import TaskLine
from synapse.config.process_env import ProcessEnv
from synapse.policy import paths
from synapse.policy.rules import READERS, WRITERS
from synapse.runtime.config import RunConfig, lowest, resolve_config
from synapse.runtime.options import RunOptions
from synapse.runtime.overrides import apply_overrides
from synapse.workspace.files import real_path
from synapse.workspace.location import find_root


def options_for_task(
    line: TaskLine, task_env: ProcessEnv, batch_env: ProcessEnv, batch_options: RunOptions
) -> RunOptions:
    """Return the batch's options, narrowed by the task's own fields and its directory."""
    # An --add-dir that contains the task only allows the task to be there. It is not added to the
    # task's workspace.
    add_dirs = [
        folder
        for folder in batch_options.add_dirs
        if not task_env.cwd.is_relative_to(real_path(folder))
    ]
    options = replace(batch_options, add_dirs=add_dirs, max_cost=None)
    batch_config = resolve_config(batch_env, batch_options)
    options = _with_outer_rules(options, batch_config, find_root(task_env.cwd))
    options = apply_overrides(task_env, options, line)
    return replace(options, max_cost=lowest(options.max_cost, batch_options.max_cost))


def _with_outer_rules(options: RunOptions, outer: RunConfig, task_root: Path) -> RunOptions:
    """Keep the batch workspace's rules in force for a task whose own root is nested inside it."""
    is_inside = any(task_root.is_relative_to(root) for root in outer.roots)
    if task_root == outer.root or not is_inside:
        return options

    deny = [*options.deny, *outer.project.permissions.deny]
    for rule in (*outer.rules.deny, *outer.rules.ask):
        if rule.applies_to(*READERS, *WRITERS) and rule.pattern:
            for glob in _rebase(rule.pattern, outer.roots, task_root):
                deny.append(f"{rule.tool}({glob})")

    protect = list(options.protect)
    for glob in outer.protect:
        protect += _rebase(glob, outer.roots, task_root)
    return replace(options, deny=tuple(deny), protect=tuple(protect))


def _rebase(glob: str, outer_roots: Sequence[Path], task_root: Path) -> list[str]:
    """Rewrite a glob of the outer workspace so that it matches the same paths from `task_root`."""
    globs = []
    for root in outer_roots:
        globs += paths.rebase_glob(root, glob, task_root)
    return globs
