"""One model: asks it, adapts to what its server refuses, and accepts only a whole answer."""

import hashlib
import re
import secrets
from collections.abc import Callable, Iterator, Sequence

import structlog
from msgspec.structs import replace

from agent.models.anthropic_messages import AnthropicMessages
from agent.models.base import Completion, Entry, ModelError, PassingFault, ToolCall, ToolSpec
from agent.models.chat_completions import ChatCompletions
from agent.models.connection import Connection, encode
from agent.models.dialect import MAX_CALLS, Dialect, Json, Quirk, Request
from agent.models.endpoints import Choice
from agent.models.faults import Refusal
from agent.models.responses import Responses

log = structlog.get_logger()

MAX_ANSWER = 1_000_000  # Characters of text, and likewise of one call's arguments.
IMAGE_NOTE = "[An image was left out here, because this model could not take it.]"
NO_RESULT = "No result was recorded for this call."
_CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_IMAGE = 1500

_DIALECTS: dict[str, type[Dialect]] = {
    "chat_completions": ChatCompletions,
    "anthropic_messages": AnthropicMessages,
    "codex_responses": Responses,
}
# What a refusal says, and so how to ask from now on.
_LASTING = {
    Quirk.NO_USAGE: r"stream_options|include_usage",
    Quirk.NO_CACHING: r"cache_control",
    Quirk.NO_REASONING: r"reasoning_effort",
    Quirk.NEW_TOKEN_LIMIT: r"max_completion_tokens",
    Quirk.NO_IMAGES: r"image input is not supported|support image input|not a multimodal model",
}
_STALE_THINKING = re.compile(r"thinking|signature|reasoning|encrypted", re.IGNORECASE)
_CALL_ID = re.compile(r"[\w-]{1,40}", re.ASCII)  # What every provider accepts.


class Client:
    def __init__(self, choice: Choice, connection: Connection) -> None:
        self.name = choice.name or "default"
        self.context_length = choice.context_length
        self.connection = connection
        self._named = bool(choice.name)
        self._max_tokens = choice.max_tokens
        self._quirks: set[Quirk] = set()

    async def complete(
        self,
        system: str,
        entries: Sequence[Entry],
        tools: Sequence[ToolSpec] = (),
        on_text: Callable[[str], None] | None = None,
        *,
        may_call: bool = True,
    ) -> Completion:
        if not self._named:
            await self._find_name()
        endpoint, quirks = self.connection.endpoint, set(self._quirks)
        while True:  # Each further round adds a quirk, so this ends.
            history = list(_acceptable(entries, quirks))
            request = Request(self.name, system, history, tools, self._max_tokens, quirks, may_call)
            dialect = _DIALECTS[endpoint.api](request)
            try:
                return await self._ask(dialect, on_text)
            except ModelError as error:
                raise _with_cost(error, dialect) from None
            except Refusal as refusal:
                quirk = _remedy(refusal, request)
                if quirk is None:
                    raise _with_cost(refusal.explain(endpoint), dialect) from None
                log.info("asking the model another way", model=self.name, quirk=quirk.name)
                quirks.add(quirk)
                if quirk in _LASTING and re.search(_LASTING[quirk], refusal.text):
                    self._quirks.add(quirk)

    async def _find_name(self) -> None:
        try:
            names = await self.connection.names()
        except Refusal as refusal:
            if refusal.status not in (404, 405, 501):
                raise refusal.explain(self.connection.endpoint) from None
            names = [self.name]  # A server without a list has one model, under any name.
        if names := [name for name in names if "embed" not in name]:
            self.name, self._named = names[0], True

    async def _ask(self, dialect: Dialect, on_text: Callable[[str], None] | None) -> Completion:
        pieces: list[str] = []

        def feed(event: Json) -> bool:
            try:
                text = dialect.feed(event)
            except (LookupError, TypeError, AttributeError, ValueError):
                raise self.connection.garbled() from None
            dialect.began = True
            dialect.length += len(text)
            if dialect.length > MAX_ANSWER or len(dialect.calls) > MAX_CALLS:
                raise _too_much()
            if text:
                pieces.append(text)
                if on_text:
                    on_text(text)
            return dialect.complete

        await self.connection.stream(dialect.path, encode(dialect.body()), feed)
        if not dialect.complete:
            raise PassingFault("The model's answer was cut off.")
        if dialect.refused:
            raise ModelError(
                "The provider's safety filter stopped the answer. Reword it, or /undo."
            )
        request = dialect.request
        try:
            wanted = request.tools and request.may_call and not dialect.truncated
            calls = tuple(_calls(dialect)) if wanted else ()
            thinking = () if dialect.truncated else tuple(dialect.thinking())
        except (TypeError, AttributeError):
            raise self.connection.garbled() from None
        entry = Entry("assistant", "".join(pieces), calls, thinking=thinking)
        return Completion(
            entry,
            dialect.input_tokens
            or estimate_tokens(request.entries, request.system + repr(request.tools)),
            dialect.output_tokens or estimate_tokens([entry]),
            dialect.truncated,
            dialect.cached_tokens,
            Quirk.NO_THINKING in request.quirks,
        )


def _with_cost(error: ModelError, dialect: Dialect) -> ModelError:
    if dialect.began:
        arguments = sum(len(str(piece)) for call in dialect.calls for piece in call.pieces)
        error.wasted = _tokens_in(dialect.length + arguments)
    return error


def _too_much() -> ModelError:
    return ModelError(
        f"The model's answer passed {MAX_ANSWER:,} characters or {MAX_CALLS} tool calls, so it was "
        "dropped. Ask for less at a time."
    )


def _calls(dialect: Dialect) -> Iterator[ToolCall]:
    taken = {call.id for entry in dialect.request.entries for call in entry.calls}
    for call in dialect.calls:
        # Some servers give no ids, or the same ones in every answer.
        usable = _CALL_ID.fullmatch(call.id) and call.id not in taken
        id = call.id if usable else f"call_{secrets.token_hex(12)}"
        taken.add(id)
        arguments = "".join(call.pieces)
        if len(arguments) > MAX_ANSWER:
            raise _too_much()
        yield ToolCall(id, call.name or "unnamed", arguments if arguments.strip() else "{}")


def _acceptable(entries: Sequence[Entry], quirks: set[Quirk]) -> Iterator[Entry]:
    """The history as servers demand it: nothing blank, and one result right after each call."""
    unanswered: dict[str, None] = {}
    for entry in entries:
        if entry.images and Quirk.NO_IMAGES in quirks:
            entry = replace(entry, text=f"{entry.text}\n{IMAGE_NOTE}".strip(), images=())
        if entry.thinking and Quirk.NO_THINKING in quirks:
            entry = entry.without_thinking()
        if entry.calls and not all(_CALL_ID.fullmatch(call.id) for call in entry.calls):
            calls = tuple(replace(call, id=_portable(call.id)) for call in entry.calls)
            entry = replace(entry, calls=calls)
        if entry.role == "tool":
            if entry.call_id not in unanswered:
                entry = replace(entry, call_id=_portable(entry.call_id))
            if entry.call_id in unanswered:
                del unanswered[entry.call_id]
                yield entry
        elif entry.calls or entry.images or (entry.text and not entry.text.isspace()):
            yield from (Entry("tool", NO_RESULT, call_id=id) for id in unanswered)
            unanswered = dict.fromkeys(call.id for call in entry.calls)
            yield entry
    yield from (Entry("tool", NO_RESULT, call_id=id) for id in unanswered)


def _portable(id: str) -> str:
    """Not every call in a history was made by a model."""
    return id if _CALL_ID.fullmatch(id) else f"call_{hashlib.sha256(id.encode()).hexdigest()[:24]}"


def _remedy(refusal: Refusal, request: Request) -> Quirk | None:
    if refusal.status not in (400, 404, 413, 415, 422, 500) or refusal.unpaid:
        return None
    for quirk, sign in _LASTING.items():
        if quirk not in request.quirks and re.search(sign, refusal.text) and not refusal.overflow:
            return quirk
    # A thinking block is void after compaction or a change of model.
    if _STALE_THINKING.search(refusal.text) and any(entry.thinking for entry in request.entries):
        return Quirk.NO_THINKING
    # Servers refuse images in too many ways to list, and one bad image says nothing of the next.
    too_many_tokens = refusal.overflow and refusal.status != 413
    if not too_many_tokens and any(entry.images for entry in request.entries):
        return Quirk.NO_IMAGES
    return None


def estimate_tokens(entries: Sequence[Entry], more: str = "") -> int:
    characters, images = len(more), 0
    for entry in entries:
        characters += len(entry.text) + sum(len(c.name) + len(c.arguments) for c in entry.calls)
        images += len(entry.images)
    return _tokens_in(characters) + images * _TOKENS_PER_IMAGE


def _tokens_in(characters: int) -> int:
    return characters // _CHARACTERS_PER_TOKEN + 1
