"""One model: asks it, adapts to what its server refuses, and accepts only a whole answer."""

import asyncio
import dataclasses
import random
import re
import time
from collections.abc import Callable, Sequence

import structlog

from agent.models import quirks
from agent.models.answer import Answer
from agent.models.anthropic_messages import AnthropicMessages
from agent.models.base import (
    Completion,
    ContextOverflow,
    Entry,
    ModelError,
    ToolSpec,
    UnexplainedRefusal,
)
from agent.models.chat_completions import ChatCompletions
from agent.models.connection import RETRIES, Connection
from agent.models.dialect import Dialect, Request
from agent.models.endpoints import Choice
from agent.models.faults import Refusal
from agent.models.large_requests import body_of
from agent.models.mending import paired
from agent.models.quirks import Quirk
from agent.models.responses import Responses
from agent.models.schemas import shaped
from core.trouble import Trouble

log = structlog.get_logger()

BACKOFF_SECONDS = 0.5  # Doubled each time, as the SDKs do for a fault in the status line.
_DIALECTS: dict[str, type[Dialect]] = {
    "chat_completions": ChatCompletions,
    "anthropic_messages": AnthropicMessages,
    "codex_responses": Responses,
}
_STALE_THINKING = re.compile(r"thinking|signature|reasoning|encrypted", re.IGNORECASE)


class Client:
    def __init__(self, choice: Choice, connection: Connection) -> None:
        self.name = choice.name or "default"
        self.context_length = choice.context_length
        self.connection = connection
        self.created_at = time.time()
        self._named = bool(choice.name)
        self._provider = choice.provider
        self._max_tokens = choice.max_tokens
        self._learned: set[Quirk] = set()
        #: Of the requests since its last answer.
        self.trouble = Trouble()

    async def complete(
        self,
        system: str,
        entries: Sequence[Entry],
        tools: Sequence[ToolSpec] = (),
        on_text: Callable[[str], None] | None = None,
        *,
        may_call: bool = True,
    ) -> Completion:
        try:
            completion = await self._complete(system, entries, tools, on_text, may_call)
        except (ContextOverflow, UnexplainedRefusal):  # Those are the request's own faults.
            raise
        except ModelError as error:
            self.trouble.note(str(error))
            raise
        self.trouble.clear()
        return completion

    async def _complete(
        self,
        system: str,
        entries: Sequence[Entry],
        tools: Sequence[ToolSpec],
        on_text: Callable[[str], None] | None,
        may_call: bool,
    ) -> Completion:
        if not self._named:
            await self._find_name()
        ways = self._learned | quirks.known(self.connection.endpoint.api, self._provider, self.name)
        request = Request(self.name, system, entries, tools, self._max_tokens, ways, may_call)
        tries: list[Answer] = []
        try:
            completion = await self._persist(request, on_text, tries)
        except (ModelError, asyncio.CancelledError) as error:
            if any(answer.began for answer in tries):
                error.wasted = sum(each.written for each in tries)  # type: ignore[union-attr]
            raise
        written = completion.output_tokens + sum(each.written for each in tries[:-1])
        dropped = Quirk.NO_THINKING in tries[-1].dialect.request.quirks
        refused = dropped and any(entry.thinking for entry in entries)
        return dataclasses.replace(completion, output_tokens=written, thinking_refused=refused)

    async def _persist(
        self, request: Request, on_text: Callable[[str], None] | None, tries: list[Answer]
    ) -> Completion:
        """Each further round uses up a retry or adds a quirk, so this ends."""
        connection, retries = self.connection, 0
        lessons: set[Quirk] = set()
        while True:
            dialect = _DIALECTS[connection.endpoint.api](_acceptable(request))
            tries.append(answer := Answer(dialect, on_text, connection.garbled))
            try:
                await connection.stream(dialect.path, await body_of(dialect), answer)
                self._learned |= lessons  # Only now, since a refusal's words can mislead.
                return answer.completion()
            except Refusal as refusal:
                if retries < RETRIES and refusal.overloaded:
                    await asyncio.sleep(BACKOFF_SECONDS * 2**retries * random.uniform(0.75, 1))
                    retries += 1
                elif retries < RETRIES and (room := refusal.room_below(request.max_tokens)):
                    request, retries = dataclasses.replace(request, max_tokens=room), retries + 1
                    if not refusal.unpaid:  # Credit comes and goes; a model's ceiling stays.
                        self._max_tokens = room
                elif quirk := _remedy(refusal, dialect.request):
                    log.info("asking the model another way", model=self.name, quirk=quirk.name)
                    request = dataclasses.replace(request, quirks={*request.quirks, quirk})
                    lessons |= {quirk}.intersection(quirks.asked_for(refusal.text))
                else:
                    raise refusal.explain(connection.endpoint) from None
            answer.take_back()

    async def _find_name(self) -> None:
        try:
            names = await self.connection.names()
        except Refusal as refusal:
            if refusal.status not in (404, 405, 501):
                raise refusal.explain(self.connection.endpoint) from None
            names = [self.name]  # A server without a list has one model, under any name.
        if names := [name for name in names if "embed" not in name]:
            self.name, self._named = names[0], True


def _acceptable(request: Request) -> Request:
    ways = request.quirks
    tools = request.tools if request.may_call or Quirk.NO_TOOL_CHOICE not in ways else ()
    return dataclasses.replace(
        request,
        entries=list(paired(request.entries, ways)),
        tools=[shaped(tool, ways) for tool in tools],
    )


def _remedy(refusal: Refusal, request: Request) -> Quirk | None:
    if refusal.status not in (400, 404, 413, 415, 422, 500) or refusal.unpaid:
        return None
    for quirk in () if refusal.overflow else quirks.asked_for(refusal.text):
        if quirk not in request.quirks:
            return quirk
    # Thinking is void once anything before it has changed.
    if _STALE_THINKING.search(refusal.text) and any(each.thinking for each in request.entries):
        return Quirk.NO_THINKING
    # Images are refused in too many ways to list, and one bad image says nothing of the next.
    too_many_tokens = refusal.overflow and refusal.status != 413
    if not too_many_tokens and any(entry.images for entry in request.entries):
        return Quirk.NO_IMAGES
    return None
