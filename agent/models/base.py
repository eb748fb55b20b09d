"""One shape for every provider's messages. History stores these values as JSON."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from core.errors import GatehouseError


class ModelError(GatehouseError):
    """No complete answer came. The text is fit for the chat."""

    #: About how many tokens the model had written. None if it never began, and so cost nothing.
    wasted: int | None = None


class PassingFault(ModelError):
    """The same request may work later. How to repeat it depends on who asked."""


class ContextOverflow(ModelError):
    """The request is larger than the model's context."""


class UnexplainedRefusal(ModelError):
    """The request was called invalid, in words that we do not know. It may be an overflow."""


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str  # JSON exactly as the model wrote it, so possibly invalid.


class Image(Struct, frozen=True):
    media_type: str
    content: bytes


class Entry(Struct, frozen=True, omit_defaults=True):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""  # The call that a tool entry answers.
    images: tuple[Image, ...] = ()  # On user and tool entries.
    thinking: tuple[dict[str, Any], ...] = ()  # The provider's own blocks, to hand back unchanged.
    #: OpenAI's label for each message that the text is made of, with that message's length.
    phases: tuple[tuple[str, int], ...] = ()
    #: What the gateway adds to a user or tool entry, by topic. A model gets them in the text.
    notes: tuple[tuple[str, str], ...] = ()

    def without_thinking(self) -> "Entry":
        """Thinking is bound to all that came before it, so it must go when any of that changes."""
        return replace(self, thinking=()) if self.thinking else self


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema.


@dataclass(frozen=True)
class Completion:
    entry: Entry
    input_tokens: int
    output_tokens: int
    truncated: bool = False  # It ran out of room, so the entry has no calls.
    cached_tokens: int = 0  # The part of `input_tokens` that was read from the provider's cache.
    #: The earlier thinking was refused and left out. This entry's is valid only if it stays out.
    thinking_refused: bool = False


class Model(Protocol):
    name: str
    context_length: int

    async def complete(
        self,
        system: str,
        entries: Sequence[Entry],
        tools: Sequence[ToolSpec] = (),
        on_text: Callable[[str], None] | None = None,
        *,
        may_call: bool = True,
    ) -> Completion:
        """Stream one answer, passing each new piece of text to `on_text`.

        An empty piece means that the answer starts over.
        Without `may_call` the tools are still described, which keeps the provider's cache valid.
        Raises `ModelError` unless the stream ended properly.
        """
