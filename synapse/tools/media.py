"""`generate_image` and `speak`: one request to an OpenAI-compatible endpoint, saved as one file."""

import asyncio
import base64
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, SystemText, Tool
from synapse.config.process_env import ProcessEnv
from synapse.config.providers import Provider
from synapse.core.errors import ToolError
from synapse.core.images import image_type
from synapse.core.messages import Json
from synapse.core.text import count, one_line
from synapse.policy.decisions import Effects
from synapse.providers import wire
from synapse.providers.failures import Failure
from synapse.providers.http import Connection
from synapse.tools.file_access import FileAccess

_SECONDS = 300
_MAX_BYTES = 48 * 2**20
_PICTURES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".webp": "webp"}
_SOUNDS = {f".{name}": name for name in ("mp3", "wav", "opus", "aac", "flac")}


class ImageArguments(Arguments):
    prompt: str = Field(min_length=1)
    path: SystemText = Field(description="Ending in .png, .jpg or .webp")
    size: str | None = Field(None, description="Such as 1024x1024")


class SpeechArguments(Arguments):
    text: str = Field(min_length=1, max_length=4096)
    path: SystemText = Field(description="Ending in .mp3, .wav, .opus, .aac or .flac")
    voice: str | None = None


@dataclass
class _MediaTool:
    files: FileAccess
    provider: Provider | None
    env: ProcessEnv

    def _saving(self, name: str, about: str, make: Callable[[], Awaitable[bytes]]) -> Action:
        target = self.files.locate(name)

        async def run() -> Outcome:
            self.files.load(target)  # What would refuse the write must do so before it is paid for.
            self.files.save(target, data := await make())
            return Outcome(f"Wrote {name}: {count(len(data), 'byte')}.")

        return Action(name, Effects(writes=target.aliases), run, lambda: about)

    async def _ask(self, path: str, body: Json) -> bytes:
        if self.provider is None:
            raise ToolError("A replay asks no provider.")
        connection = Connection(self.provider.base_url, wire.headers(self.provider))
        data = bytearray()
        try:
            async with (
                asyncio.timeout(_SECONDS),
                connection.post(path, json.dumps(body).encode()) as chunks,
            ):
                async for chunk in chunks:
                    data += chunk
                    if len(data) > _MAX_BYTES:
                        raise ToolError("The provider's answer is larger than 48 MiB.")
        except Failure as failure:
            raise ToolError(one_line(self.files.redact(failure.message), 600)) from None
        except TimeoutError:
            raise ToolError(f"The provider did not answer in {_SECONDS} s.") from None
        finally:
            await connection.close()
        return bytes(data)


@dataclass
class GenerateImage(_MediaTool, Tool[ImageArguments]):
    name = "generate_image"
    description = "Have a picture made, and save it."
    arguments = ImageArguments

    def plan(self, arguments: ImageArguments) -> Action:
        form = _form(arguments.path, _PICTURES)
        model = self.env.variable("SYNAPSE_IMAGE_MODEL") or "gpt-image-1"
        # These always answer in base64, and refuse to be asked for it.
        asked = {"output_format": form} if "gpt-image" in model else {"response_format": "b64_json"}
        body = {"model": model, "prompt": arguments.prompt, **asked}
        body |= {"size": arguments.size} if arguments.size else {}

        async def make() -> bytes:
            answer = await self._ask("/images/generations", body)
            try:
                picture = base64.b64decode(json.loads(answer)["data"][0]["b64_json"])
            except (ValueError, LookupError, TypeError):
                raise ToolError("The provider's answer holds no picture in base64.") from None
            if (found := image_type(picture)) != f"image/{form}":
                raise ToolError(f"The provider sent {found or 'no picture'}, and not image/{form}.")
            return picture

        return self._saving(arguments.path, arguments.prompt, make)


@dataclass
class Speak(_MediaTool, Tool[SpeechArguments]):
    name = "speak"
    description = "Have a text read aloud, and save the sound."
    arguments = SpeechArguments

    def plan(self, arguments: SpeechArguments) -> Action:
        body = {
            "model": self.env.variable("SYNAPSE_SPEECH_MODEL") or "gpt-4o-mini-tts",
            "input": arguments.text,
            "voice": arguments.voice or "alloy",
            "response_format": _form(arguments.path, _SOUNDS),
        }

        async def make() -> bytes:
            if (sound := await self._ask("/audio/speech", body))[:1] in (b"", b"{", b"<"):
                raise ToolError("The provider's answer is no sound.")
            return sound

        return self._saving(arguments.path, arguments.text, make)


def _form(name: str, forms: dict[str, str]) -> str:
    if (form := forms.get(Path(name).suffix.lower())) is None:
        raise ToolError(f"Not run: the path must end in one of {', '.join(forms)}.")
    return form
