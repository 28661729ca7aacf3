"""The tools `generate_image` and `speak`."""

from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext

_NAMES = ("generate_image", "speak")


def media(context: AgentContext) -> Capability:
    """Let the model save generated images and speech, if its profile asks for that."""
    if not any(context.has_tool(name) for name in _NAMES):
        return Capability()
    from synapse.tools.media import GenerateImage, Speak

    provider = context.run.models.media_provider()
    return Capability(
        tools=[
            GenerateImage(context.files, provider, context.env),
            Speak(context.files, provider, context.env),
        ],
        hidden_tools=_NAMES if context.config.read_only else (),
    )
