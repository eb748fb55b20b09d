"""Which bytes a model can be shown as a picture."""

import re

MAX_IMAGE_BYTES = 3_750_000  # Encoded, this is the 5 MB that providers take.
_FORMATS = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF.{4}WEBP)", re.DOTALL
)


def image_type(content: bytes) -> str:
    """The media type by the first bytes, whatever the sender claims. Empty for anything else."""
    found = _FORMATS.match(content)
    return f"image/{found.lastgroup}" if found else ""
