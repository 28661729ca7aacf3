"""Images, in the four formats that providers take."""

import base64
import re

from synapse.core.frozen import Frozen

MAX_IMAGE_BYTES = 20 * 2**20

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


class Image(Frozen):
    media_type: str
    data: str
    """In base64."""

    @classmethod
    def of(cls, media_type: str, content: bytes) -> "Image":
        return cls(media_type, base64.b64encode(content).decode())

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


def image_type(content: bytes) -> str | None:
    """The media type by the first bytes, since providers refuse an image that is misnamed."""
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, content)), None)
