"""Getting the next answer: from which model, and with how much of the conversation."""

import time
from collections.abc import Awaitable, Callable

import structlog
from msgspec.structs import replace

from agent import compaction, history, prefix, view
from agent.history import Row
from agent.instructions import with_notes
from agent.meter import Meter
from agent.models.base import (
    Completion,
    ContextOverflow,
    Entry,
    Model,
    ModelError,
    UnexplainedRefusal,
)
from agent.models.catalog import NO_MODEL, Models
from agent.models.long_calls import working_on
from agent.prefix import OCCASION, Briefing, Note, Prefix
from core.config.schema import Config
from core.database import Db
from core.store import Store

log = structlog.get_logger()
#: A shorter history fits the smallest context that a model with tools has.
LONG_HISTORY_BYTES = 8000
_WAITING = "WAITING: This call has not run. A person has been asked, and has not decided yet."
_Stream = Callable[[str], None]


class Asking:
    """One conversation's rows and prefix, for the length of a turn."""

    def __init__(
        self, store: Store, config: Config, models: Models, meter: Meter, conversation: str
    ) -> None:
        self._store, self._config, self._models, self._meter = store, config, models, meter
        self._conversation = conversation
        self._transcript = store.peek(history.load, conversation)
        self._prefix = store.peek(prefix.load, self.rows)
        self._prefix_unsaved = False
        self._summary_end = 0  # Of a summary that is not stored yet.
        self._learnt: dict[str, int] = {}  # By model: the room that a refusal showed it to have.
        self.warnings: list[str] = []  # For the person.

    @property
    def rows(self) -> list[Row]:
        return self._transcript.rows

    def use_model_of(self, conversation: str) -> None:
        self._transcript.model = self._store.peek(history.model_of, conversation)

    def main_model(self) -> Model | None:
        return self._models.main(self._config, self._transcript.model)

    def changes(self, briefing: Briefing) -> list[Note]:
        """What the next entry must tell the model."""
        return prefix.changes(self._prefix, self.rows, briefing) if self._prefix else []

    async def answer(self, briefing: Briefing, stream: _Stream, *, may_call: bool) -> Completion:
        """Raises `ModelError` or `OverBudget`."""
        completion = await self._of_any_model(
            lambda model: self._fitted(model, briefing, stream, may_call)
        )
        if completion.thinking_refused and self._prefix:
            self._prefix.thinking_after, self._prefix_unsaved = self._last_id, True
        return completion

    async def aside(self, exchange: list[Entry]) -> str:
        """Answer, with no tools, while a turn waits at a card. The history stays as it is."""
        head = self._prefix or prefix.make(Briefing((), ()), self._last_id)

        aside = [replace(entry, text=with_notes(entry.text, ())) for entry in exchange]

        async def ask(model: Model) -> Completion:
            head.rooms.setdefault(0, compaction.room(model, head))
            entries = [*view.entries(self._transcript, head, _WAITING), *aside]
            return await self._meter.complete(
                model, head.system, entries, head.tools, may_call=False
            )

        completion = await self._of_any_model(ask)
        await self._store.write(self._meter.save)
        return completion.entry.text

    def save(self, db: Db) -> None:
        """Store whatever is new."""
        if self._summary_end:
            history.drop_prefix(db, self._conversation)
            history.summarise(db, self._conversation, self._transcript.summary, self._summary_end)
        for row in self.rows:
            row.id = row.id or history.append(db, self._conversation, row, time.time())
        if self._prefix and self._prefix_unsaved:
            prefix.save(db, self.rows, self._prefix)
        self._summary_end, self._prefix_unsaved = 0, False
        self._meter.save(db)

    @property
    def _last_id(self) -> int:
        return next((row.id for row in reversed(self.rows) if row.id), 0)

    async def _of_any_model(self, ask: Callable[[Model], Awaitable[Completion]]) -> Completion:
        if (model := self.main_model()) is None:
            raise ModelError(NO_MODEL)
        try:
            return await ask(model)
        except ModelError as error:
            for fallback in self._models.fallbacks(self._config):
                try:
                    completion = await ask(fallback)
                except ModelError as second:
                    log.warning("fallback failed", model=fallback.name, error=str(second))
                    continue
                self.warnings.append(f"{fallback.name} answered, because {model.name} failed.")
                return completion
            raise error

    async def _fitted(
        self, model: Model, briefing: Briefing, stream: _Stream, may_call: bool
    ) -> Completion:
        async def ask(head: Prefix) -> Completion:
            stream("")
            return await self._meter.complete(
                model, head.system, entries, head.tools, stream, may_call=may_call
            )

        retries = 2  # Sizes are estimates, and the model's stated context may be wrong.
        while True:
            head, entries = await self._fit(model, briefing)
            if self._summary_end:
                await self._store.write(self.save)
            try:
                return await ask(head)
            except ContextOverflow:
                if not retries:
                    raise
                retries -= 1
                self._learnt[model.name] = max(compaction.size(entries) // 2, 1000)
            except UnexplainedRefusal:
                if compaction.size(entries) < LONG_HISTORY_BYTES:
                    raise
                break
        # It may have been an overflow in other words. If not, the history must not pay for it.
        before = self._transcript, self._prefix, self._prefix_unsaved, dict(self._learnt)
        self._learnt[model.name] = compaction.size(entries) // 2
        try:
            head, entries = await self._fit(model, briefing)
            return await ask(head)
        except BaseException:
            self._transcript, self._prefix, self._prefix_unsaved, self._learnt = before
            self._summary_end = 0
            raise

    async def _fit(self, model: Model, briefing: Briefing) -> tuple[Prefix, list[Entry]]:
        head = self._prefix or self._new_prefix(briefing, "")
        room = self._room(model, head)
        if not head.rooms or head.rooms[max(head.rooms)] != room:
            # Rows that may have been sent keep the room that they were cut for.
            after = self._last_id if head.rooms else 0
            rooms = {id: each for id, each in head.rooms.items() if id < after} | {after: room}
            head = self._prefix = replace(head, rooms=rooms)
            self._prefix_unsaved = True
        entries = await self._entries(head)
        if not compaction.outgrown(entries, room):
            return head, entries

        shorter = await compaction.compact(self._transcript, room, model, self._meter)
        gone = self.rows[: len(self.rows) - len(shorter.rows)]
        self._transcript, self._summary_end = shorter, gone[-1].id if gone else 0
        head = self._new_prefix(briefing, compaction.occasion(gone) or head.occasion)
        head.rooms[0] = self._room(model, head)
        return head, await self._entries(head)

    async def _entries(self, head: Prefix) -> list[Entry]:
        calls = (call for row in self.rows for call in row.entry.calls)
        return await working_on(calls, view.entries, self._transcript, head)

    def _room(self, model: Model, head: Prefix) -> int:
        room = compaction.room(model, head)
        return min(room, self._learnt.get(model.name, room))

    def _new_prefix(self, briefing: Briefing, occasion: str) -> Prefix:
        """It holds every change, so rows that are not stored yet need tell of none."""
        for at, row in enumerate(self.rows):
            if not row.id:
                notes = tuple(note for note in row.entry.notes if note[0] == OCCASION)
                self.rows[at] = Row(row.turn, row.step, replace(row.entry, notes=notes))
        self._prefix = prefix.make(briefing, self._last_id, occasion)
        self._prefix_unsaved = True
        return self._prefix
