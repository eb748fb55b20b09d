"""What the three wire formats share: a request to translate, and an answer to assemble."""

import json
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import Any, ClassVar

import msgspec

from agent.models.base import Entry, Image, ToolCall, ToolSpec
from agent.models.quirks import Quirk

Json = dict[str, Any]

MAX_CALLS = 128  # In one answer.
MAX_NESTING = 64  # Of the arguments of a call that is sent back.


@dataclass(frozen=True)
class Request:
    model: str
    system: str
    entries: Sequence[Entry]
    tools: Sequence[ToolSpec]
    max_tokens: int | None
    quirks: Set[Quirk]
    may_call: bool = True


@dataclass
class Call:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)


class Dialect(ABC):
    """One request, and its answer so far. No I/O."""

    path: ClassVar[str]

    def __init__(self, request: Request) -> None:
        self.request = request
        self.calls: list[Call] = []
        self.phases: list[tuple[str, int]] = []
        self.length = 0  # Of the text and the reasoning so far.
        self.arguments_length = 0
        self.complete = False  # The stream's proper ending has arrived.
        self.truncated = False
        self.refused = False  # A safety filter stopped the answer.
        self.input_tokens = 0
        self.cached_tokens = 0
        self.output_tokens = 0

    @abstractmethod
    def body(self) -> Json: ...

    @abstractmethod
    def feed(self, event: Json) -> str:
        """Take in one event, count its reasoning and arguments, and return its new text."""

    @abstractmethod
    def thinking(self) -> list[Json]:
        """What the provider wants handed back with this answer."""


def encode(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # Half of a surrogate pair.
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def sealed_length(data: Any) -> int:
    """What encrypted reasoning counts as. It is several times longer than the words in it."""
    return (len(data or "") + 3) // 4


def base64(image: Image) -> str:
    return b64encode(image.content).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64(image)}"


def sound_arguments(call: ToolCall) -> str:
    """Servers refuse a history that holds a call with broken arguments."""
    try:
        level: list[Any] = [msgspec.json.decode(call.arguments, type=dict)]
    except (ValueError, RecursionError):
        return "{}"
    if call.arguments.count("{") + call.arguments.count("[") <= MAX_NESTING:
        return call.arguments
    for _ in range(MAX_NESTING):
        inner = (x for each in level for x in (each.values() if isinstance(each, dict) else each))
        level = [each for each in inner if isinstance(each, dict | list)]
    return "{}" if level else call.arguments
