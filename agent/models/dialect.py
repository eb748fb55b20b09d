"""What the three wire formats share: a request to translate, and an answer to assemble."""

from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, ClassVar

import msgspec

from agent.models.base import Entry, Image, ToolCall, ToolSpec

Json = dict[str, Any]

MAX_CALLS = 128  # In one answer.


class Quirk(Enum):
    """A way of asking that a server turned out to need."""

    NO_IMAGES = auto()
    NO_THINKING = auto()
    NO_USAGE = auto()
    NO_CACHING = auto()
    NO_REASONING = auto()
    NEW_TOKEN_LIMIT = auto()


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
        self.began = False  # An event has arrived.
        self.length = 0  # Of the text so far.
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
        """Take in one event, and return its new text."""

    @abstractmethod
    def thinking(self) -> list[Json]:
        """What the provider wants handed back with this answer."""


def base64(image: Image) -> str:
    return b64encode(image.content).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64(image)}"


def sound_arguments(call: ToolCall) -> str:
    """Servers refuse a history that holds a call with broken arguments."""
    try:
        sound = isinstance(msgspec.json.decode(call.arguments), dict)
    except (ValueError, RecursionError):
        sound = False
    return call.arguments if sound else "{}"
