"""Every model call of a turn goes through here, so that each counts against the budgets."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import structlog

from agent import usage
from agent.models.base import Completion, Entry, Model, ModelError, ToolSpec
from agent.models.tokens import estimate_tokens
from core import times
from core.config.turns import AgentSettings
from core.database import Db
from core.errors import GatehouseError, StoreError
from core.store import Store

log = structlog.get_logger()


class OverBudget(GatehouseError):
    """A limit on cost was reached. The text is fit for the chat."""


@dataclass
class Meter:
    store: Store
    person: str
    limits: AgentSettings
    on_usage: Callable[[Completion], None] | None = None
    spent: int = 0
    zone: str = ""
    _unsaved: list[Completion] = field(default_factory=list)

    async def complete(
        self,
        model: Model,
        system: str,
        entries: Sequence[Entry],
        tools: Sequence[ToolSpec] = (),
        on_text: Callable[[str], None] | None = None,
        *,
        may_call: bool = True,
    ) -> Completion:
        """Raises `OverBudget` or `ModelError`."""
        if 0 < self.limits.turn_tokens <= self.spent:
            raise OverBudget(
                f"Stopped: this turn reached its limit of {self.limits.turn_tokens:,} tokens. "
                "Send another message to go on."
            )
        today = self.store.peek(usage.today, self.person, time.time())
        if 0 < self.limits.daily_tokens <= today.tokens:
            afresh = times.shown(usage.day_ends(time.time()), self.zone, "%H:%M %Z")
            raise OverBudget(
                f"Stopped: you have reached today's limit of {self.limits.daily_tokens:,} tokens. "
                f"It starts afresh at {afresh}."
            )
        pieces: list[str] = []

        def hear(piece: str) -> None:
            pieces.append(piece)
            if on_text:
                on_text(piece)

        try:
            completion = await model.complete(system, entries, tools, hear, may_call=may_call)
        except (ModelError, asyncio.CancelledError) as error:
            said = Entry("assistant", "".join(pieces))
            written = getattr(error, "wasted", estimate_tokens([said]))
            if written is not None:  # The provider bills these too.
                asked = estimate_tokens(entries, system + repr(tools))
                self._count(Completion(said, asked, written))
                try:
                    await self.store.write(self.save)  # No answer follows to carry it.
                except StoreError as fault:
                    log.warning("a broken-off model call was not counted", error=str(fault))
            raise
        self._count(completion)
        return completion

    async def ask(self, model: Model, system: str, entry: Entry) -> str:
        """A side question, such as a summary or a risk review."""
        completion = await self.complete(model, system, [entry])
        await self.store.write(self.save)
        return completion.entry.text

    def save(self, db: Db) -> None:
        """Called in the transaction that stores the answer, which spares a commit."""
        while self._unsaved:
            usage.add(db, self.person, self._unsaved.pop(), time.time())

    def _count(self, completion: Completion) -> None:
        self.spent += completion.input_tokens + completion.output_tokens
        self._unsaved.append(completion)
        if self.on_usage:
            self.on_usage(completion)
