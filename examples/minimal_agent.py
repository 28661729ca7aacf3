"""A working agent, built by hand from the parts that `synapse exec` uses.

    python minimal_agent.py "write a NOTES.md about this folder"

It can read and write files in the current folder, and may finish only once NOTES.md exists.
These parts are internal and may change. A program should use `synapse.run`.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from synapse.agent.authority import Authority
from synapse.agent.conversation import Conversation
from synapse.agent.limits import Budget, Limits
from synapse.agent.loop import Agent
from synapse.agent.pipeline import Pipeline
from synapse.config import providers, settings
from synapse.config.process_env import ProcessEnv
from synapse.core.messages import Reply, UserMessage
from synapse.core.modes import Mode
from synapse.policy.boundary import Boundary
from synapse.policy.decisions import Policy
from synapse.policy.rules import Rules
from synapse.providers.client import Client
from synapse.providers.retry import RetryPolicy
from synapse.providers.shared_limits import SharedLimits
from synapse.runtime.result import ResultBuilder
from synapse.session.log import SessionLog
from synapse.session.records import Prefix
from synapse.store.outputs import Outputs
from synapse.tools.file_access import FileAccess
from synapse.tools.read import ReadFile
from synapse.tools.write import WriteFile


async def notes_exist(reply: Reply) -> str | None:
    """Send the model back to work until the file exists. This is a finish condition."""
    return None if Path("NOTES.md").exists() else "NOTES.md does not exist yet. Write it."


async def main(task: str, output_folder: Path) -> None:
    """Run the agent, and print its answer."""
    env = ProcessEnv.current()
    result = ResultBuilder(lambda event: print(event.type, file=sys.stderr))

    # The model: whichever provider `synapse exec` would use.
    chain, _ = providers.resolve(env, settings.load(env.config_file), None, None)
    model = Client(chain, RetryPolicy.from_environment(env), SharedLimits(), result.emit)
    redact = env.redactor(providers.secrets_of(chain))

    # The tools, and the pipeline that decides on each call, audits it and runs it.
    policy = Policy(Mode.AUTO, Boundary(env.cwd, hidden=(env.data_dir,)), Rules())
    files = FileAccess(env.cwd, policy, redact, None)
    tools = [ReadFile(files), WriteFile(files)]
    pipeline = Pipeline(
        tools={tool.name: tool for tool in tools},
        authority=Authority(policy, None, env.cwd, result.emit, redact),
        audit=env.audit_log("minimal-agent", redact).record,
        outputs=Outputs(output_folder, redact),
        emit=result.emit,
    )

    # The conversation, with a log that is kept in memory.
    conversation = Conversation(SessionLog("minimal-agent", None))
    conversation.set_prefix(Prefix("You work on files.", tuple(tool.spec() for tool in tools)))

    budget = Budget(Limits(turns=10), result)  # An inbox, which ends the run after ten turns.
    agent = Agent(model, conversation, [budget], pipeline, [notes_exist], result.emit)
    try:
        await agent.run(UserMessage(task))
    finally:
        await model.aclose()
    print(conversation.answer)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(sys.argv[1], Path(folder)))
