"""Images, in the four formats that providers accept."""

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
    """An image that can be sent to a model."""

    media_type: str
    data: str
    """The image's bytes, in base64."""

    @classmethod
    def from_bytes(cls, media_type: str, content: bytes) -> "Image":
        """Create an image from its raw bytes."""
        return cls(media_type, base64.b64encode(content).decode())

    @property
    def url(self) -> str:
        """The image as a `data:` URL."""
        return f"data:{self.media_type};base64,{self.data}"


def image_type(content: bytes) -> str | None:
    """Detect an image's media type from its first bytes. Return None if it is no known format.

    A file's name is not enough, because providers reject an image whose stated type is wrong.
    """
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, content):
            return media_type
    return None
