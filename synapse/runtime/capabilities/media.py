"""The tools `generate_image` and `speak`."""

from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext

_NAMES = ("generate_image", "speak")


def media(agent: AgentContext) -> Capability:
    """Let the model save generated images and speech, if its profile asks for that."""
    if not any(agent.has_tool(name) for name in _NAMES):
        return Capability()
    from synapse.tools.media import GenerateImage, Speak

    provider = agent.run.models.media_provider()
    return Capability(
        tools=[
            GenerateImage(agent.files, provider, agent.env),
            Speak(agent.files, provider, agent.env),
        ],
        unavailable=_NAMES if agent.config.read_only else (),
    )
