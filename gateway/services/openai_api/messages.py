"""Reads a chat-completions request into a turn."""

import base64
import re
from dataclasses import dataclass
from typing import Literal

import msgspec
from msgspec import Struct

from agent.instructions import untrusted
from agent.models.base import Entry, Image
from core.json_bodies import in_utf8, mended
from gateway.runtime.side_server import Rejected

MAX_MESSAGES = 2000
MAX_TEXT = 1_000_000  # Characters in all.
MAX_IMAGES = 8  # In one message.
_DATA_URL = re.compile(r"data:(image/(?:png|jpeg|gif|webp));base64,")


class _ImageUrl(Struct):
    url: str


class _Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: _ImageUrl | str | None = None


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    # Parts are read one by one, since no other thread runs during one call of the parser.
    content: str | list[msgspec.Raw] | None = None


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _Body(Struct):
    """Other fields, such as `temperature` and `tools`, are the operator's to choose."""

    messages: list[_Message]
    model: str | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: int | None = None


@dataclass(frozen=True)
class Request:
    instructions: str
    earlier: list[Entry]
    last: Entry
    stream: bool
    include_usage: bool


def read(data: bytes) -> Request:
    """Raises `Rejected`."""
    try:
        body = msgspec.json.decode(mended(in_utf8(data)), type=_Body)
    except RecursionError:
        raise Rejected(400, "The JSON is nested too deeply.") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise Rejected(400, f"The body is not a valid request: {str(error)[:300]}") from None
    if body.n not in (None, 1):
        raise Rejected(400, "`n` must be 1, since each answer may run commands.")
    if not 0 < len(body.messages) <= MAX_MESSAGES:
        raise Rejected(400, f"`messages` must hold from 1 to {MAX_MESSAGES:,} messages.")
    instructions, entries, size = [], [], 0
    for index, message in enumerate(body.messages):
        text, images = _content(message, f"messages[{index}]")
        size += len(text)
        if message.role in ("system", "developer"):
            instructions.append(text)
        elif message.role == "user":
            entries.append(Entry("user", text, images=images))
        elif message.role == "assistant":
            entries.append(Entry("assistant", text))
        else:  # The result of a tool of the client's own.
            entries.append(Entry("user", untrusted(text)))
    if size > MAX_TEXT:
        raise Rejected(400, f"`messages` holds over {MAX_TEXT:,} characters. Send fewer.")
    if not entries or entries[-1].role != "user" or _is_empty(entries[-1]):
        raise Rejected(400, "`messages` must end with a user message that is not empty.")
    *earlier, last = (entry for entry in entries if not _is_empty(entry))
    usage = bool(body.stream_options and body.stream_options.include_usage)
    return Request("\n\n".join(instructions), earlier, last, bool(body.stream), usage)


def _is_empty(entry: Entry) -> bool:
    return not (entry.text.strip() or entry.images)


def _content(message: _Message, where: str) -> tuple[str, tuple[Image, ...]]:
    if not isinstance(message.content, list):
        return message.content or "", ()
    texts: list[str] = []
    images: list[Image] = []
    for part in (_part(each, where) for each in message.content):
        if part.type in ("text", "refusal"):
            texts.append(part.text or part.refusal or "")
        elif part.type != "image_url" or message.role != "user":
            raise Rejected(
                400, f"{where}: a part of type {part.type[:40]!r} is not supported here."
            )
        elif len(images) == MAX_IMAGES:
            raise Rejected(400, f"{where} has more than {MAX_IMAGES} images.")
        else:
            images.append(_image(part.image_url, where))
    return "\n".join(texts), tuple(images)


def _part(raw: msgspec.Raw, where: str) -> _Part:
    try:
        return msgspec.json.decode(raw, type=_Part)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Rejected(400, f"{where} has a part that is not valid: {str(error)[:300]}") from None


def _image(given: _ImageUrl | str | None, where: str) -> Image:
    url = given.url if isinstance(given, _ImageUrl) else given or ""
    if not (match := _DATA_URL.match(url)):
        raise Rejected(400, f"{where}: send a PNG, JPEG, GIF or WebP image as a base64 data: URL.")
    try:
        return Image(match[1], base64.b64decode(url[match.end() :], validate=True))
    except ValueError:
        raise Rejected(400, f"{where}: the image is not valid base64.") from None
