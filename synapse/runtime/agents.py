"""The kinds of agent, each a list of capabilities. To add a feature, add it to a list here.

The model sees tools and inbox messages in the order of the list, and guards are asked in it too.
"""

from synapse.runtime.capabilities import (
    acceptance,
    answer,
    ask_user,
    browser,
    checks,
    delegation,
    files,
    findings,
    gates,
    git,
    give_up,
    hooks,
    instructions,
    jobs,
    limits,
    mcp,
    media,
    memory,
    notebook,
    notices,
    plugin_tools,
    replay,
    review,
    shell,
    skills,
    snapshot,
    steering,
    todo,
    web,
)
from synapse.runtime.context import CapabilityFactory

Capabilities = tuple[CapabilityFactory, ...]

_CORE_TOOLS: Capabilities = (
    shell.shell,
    jobs.jobs,
    files.files,
    git.git,
    web.web,
)

_MORE_TOOLS: Capabilities = (
    skills.skills,
    give_up.give_up,
    plugin_tools.plugin_tools,
    todo.todo,
    mcp.mcp,
    notebook.notebook,
    media.media,
)

_GUARDS: Capabilities = (
    snapshot.snapshot,
    gates.gates,
    hooks.tool_hooks,
    delegation.claims,
)
"""What every agent's calls go through, whichever tools it has."""

TOP_LEVEL: Capabilities = (
    replay.replay,
    hooks.finish_hooks,
    acceptance.acceptance,
    notices.notices,
    steering.steering,
)
"""What only the agent whose answer ends the run has. `browse` adds these to `BROWSER`."""

MAIN: Capabilities = (
    *_CORE_TOOLS,
    instructions.instructions,
    memory.memory,
    *_MORE_TOOLS,
    ask_user.ask_user,
    *_GUARDS,
    delegation.delegate,
    browser.browser_task,
    findings.resolve_findings,
    gates.no_rejected_gates,
    answer.complete_answer,
    checks.final_checks,
    review.review,
    *TOP_LEVEL,
    limits.limits,
)
"""The agent that `exec` starts."""

SUBAGENT: Capabilities = (
    delegation.subagent_role,
    *_CORE_TOOLS,
    instructions.instructions,
    memory.read_only_memory,
    *_MORE_TOOLS,
    *_GUARDS,
    delegation.delegate,
    browser.browser_task,
    findings.report_findings,
    answer.complete_answer,
    checks.checks,
    limits.limits,
)
"""An agent that `delegate` or `--review` starts."""

BROWSER: Capabilities = (
    give_up.give_up,
    *_GUARDS,
    answer.complete_answer,
    limits.limits,
)
"""An agent that reads web pages, and so sees nothing of the project. An open browser is added."""
