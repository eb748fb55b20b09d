"""One answer as it arrives: what is shown of it, how large it may grow, and what it comes to."""

import secrets
from collections.abc import Callable, Iterator

from agent.models.base import Completion, Entry, ModelError, PassingFault, ToolCall
from agent.models.dialect import MAX_CALLS, Dialect, Json
from agent.models.mending import CALL_ID
from agent.models.think_tags import ThinkTags
from agent.models.tokens import estimate_tokens, tokens_in

MAX_ANSWER = 1_000_000  # Characters of text and reasoning, and likewise of one call's arguments.


class Answer:
    def __init__(
        self,
        dialect: Dialect,
        on_text: Callable[[str], None] | None,
        garbled: Callable[[], ModelError],
    ) -> None:
        self.dialect = dialect
        self.began = False  # An event has arrived.
        self._on_text, self._garbled = on_text, garbled
        self._tags = ThinkTags()
        self._pieces: list[str] = []

    @property
    def complete(self) -> bool:
        return self.dialect.complete

    @property
    def written(self) -> int:
        """About how many tokens the model has written, shown or not."""
        dialect = self.dialect
        estimate = tokens_in(dialect.length + dialect.arguments_length)
        return max(estimate, dialect.output_tokens) if self.began else 0

    def feed(self, event: Json) -> bool:
        """Take in one event, and return whether it added anything."""
        dialect = self.dialect
        before = (dialect.length, dialect.arguments_length, len(dialect.calls))
        try:
            text = dialect.feed(event)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise self._garbled() from None
        self.began |= event.get("type") != "ping"
        dialect.length += len(text)
        if dialect.length > MAX_ANSWER or len(dialect.calls) > MAX_CALLS:
            raise _too_much()
        if text:
            self._show(self._tags.feed(text))
        return before != (dialect.length, dialect.arguments_length, len(dialect.calls))

    def take_back(self) -> None:
        if self._pieces and self._on_text:
            self._on_text("")

    def completion(self) -> Completion:
        dialect, request = self.dialect, self.dialect.request
        if not dialect.complete:
            raise PassingFault("The model's answer was cut off.")
        if dialect.refused:
            raise ModelError(
                "The provider's safety filter stopped the answer. Reword it, or /undo."
            )
        self._show(self._tags.end())
        try:
            wanted = request.tools and request.may_call and not dialect.truncated
            calls = tuple(self._calls()) if wanted else ()
            thinking = () if dialect.truncated else tuple(dialect.thinking())
        except (TypeError, AttributeError):
            raise self._garbled() from None
        text, phases = "".join(self._pieces), tuple(dialect.phases)
        return Completion(
            Entry("assistant", text, calls, thinking=thinking, phases=phases),
            dialect.input_tokens
            or estimate_tokens(request.entries, request.system + repr(request.tools)),
            dialect.output_tokens or self.written,
            dialect.truncated,
            dialect.cached_tokens,
        )

    def _show(self, text: str) -> None:
        if text:
            self._pieces.append(text)
            if self._on_text:
                self._on_text(text)

    def _calls(self) -> Iterator[ToolCall]:
        taken = {call.id for entry in self.dialect.request.entries for call in entry.calls}
        for call in self.dialect.calls:
            # Some servers give no ids, or the same ones in every answer.
            usable = CALL_ID.fullmatch(call.id) and call.id not in taken
            id = call.id if usable else f"call_{secrets.token_hex(12)}"
            taken.add(id)
            arguments = "".join(call.pieces)
            if len(arguments) > MAX_ANSWER:
                raise _too_much()
            yield ToolCall(id, call.name or "unnamed", arguments if arguments.strip() else "{}")


def _too_much() -> ModelError:
    return ModelError(
        f"The model's answer, with its reasoning, passed {MAX_ANSWER:,} characters or {MAX_CALLS} "
        "tool calls, so it was dropped. Ask for less at a time."
    )
