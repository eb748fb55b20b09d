"""One run's turn: hands it to the agent, and records how it ended."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import structlog

from agent import history
from agent.base import Agent, Prompt
from agent.skills.library import load_skills
from approvals.actions import Action, Caller, Surface
from approvals.requests import sql as requests
from core.config.source import ConfigSource
from core.database import Db
from core.errors import GatehouseError
from core.replies import Reply
from core.store import Store
from gateway.chat.quiet import QuietListener
from gateway.delivery.outbox import Outbox
from gateway.runtime.tasks import retry_on_store_error
from gateway.services.runs import sql
from gateway.services.runs.kind import Kind, Order, Result
from gateway.services.runs.sql import Outcome, Run
from sandbox.backends import Backends

log = structlog.get_logger()
MAX_CRASHES = 3
SILENT = "[SILENT]"
_INSTRUCTIONS = (
    "A schedule or an event started this run. Your last answer is delivered for you. "
    f"If there is nothing worth reporting, answer only {SILENT}."
)


class RunListener(QuietListener):
    def __init__(
        self,
        store: Store,
        outbox: Outbox,
        kind: Kind,
        run: Run,
        caller: Caller,
        wake: Callable[[], None],
    ) -> None:
        super().__init__()
        self._store, self._outbox, self._wake = store, outbox, wake
        self.kind, self.run, self.caller = kind, run, caller
        self.on_a_person = self.acted = self.lost_rights = False

    def working(self, action: Action) -> None:
        self.acted = True

    def waiting(self, on_a_person: bool) -> None:
        self.on_a_person = on_a_person
        self._wake()

    def say(self, db: Db, step: int, reply: Reply) -> None:
        super().say(db, step, reply)
        self.acted = self.acted or step > 0

    def finish(self, db: Db, failed: bool) -> None:
        speaks = failed or not is_silent(self.last)
        outcome: Outcome = "ok" if speaks else "silent"
        if failed or self.refusals:
            outcome = "failed" if failed else "blocked"
        if sql.end(db, self.run.id, outcome):
            # An outside agent can use a tool without a word, and so without a new step.
            rows = history.turn_rows(db, self.caller.conversation.key, self.run.turn)
            acted = self.acted or any(row.entry.calls for row in rows)
            result = Result(outcome, self.last, speaks, acted)
            self.kind.conclude(db, self.run, result)
            if self.closing and speaks:
                by_key = self.caller.surface is not Surface.CRON  # A route has its own workspace.
                with suppress(GatehouseError):  # It has nowhere to go, which `conclude` reports.
                    self._put(db, self.closing.reply(by_key=by_key))

    async def tell(self, reply: Reply) -> None:
        await self._store.write(self._put, reply)

    def _put(self, db: Db, reply: Reply) -> None:
        for chat in self.kind.chats(db, self.run):
            self._outbox.put(db, chat, reply)


def is_silent(reply: Reply) -> bool:
    """The marker opens the answer or is its last line. Inside a sentence it is only a word."""
    lines = reply.blocks[0].text.strip().upper().splitlines() if reply.blocks else []
    ends = [line.strip(" *_`.") for line in (*lines[:1], *lines[-1:])]
    return bool(ends) and (ends[0].startswith(SILENT) or ends[1] == SILENT)


class Attempts:
    def __init__(
        self, store: Store, source: ConfigSource, outbox: Outbox, backends: Backends, agent: Agent
    ) -> None:
        self._store, self._source, self._outbox = store, source, outbox
        self._backends, self._agent = backends, agent

    def listener(
        self, kind: Kind, run: Run, caller: Caller, wake: Callable[[], None]
    ) -> RunListener:
        """`wake` is called when the run begins or ceases to wait on a person."""
        return RunListener(self._store, self._outbox, kind, run, caller, wake)

    async def take(self, listener: RunListener) -> None:
        store = self._store
        try:
            await retry_on_store_error(lambda: self._attempt(listener))
            return
        except asyncio.CancelledError:
            await store.write(sql.forgive_crashes, listener.run.id)
            raise
        except GatehouseError as error:
            text = self._source.mask(str(error))
        except Exception:
            log.exception("a run could not be handled", run=listener.run.id)
            text = "Something went wrong inside the gateway. Its log has the details."
        began = store.peek(history.last_turn, listener.caller.conversation.key) == listener.run.turn
        listener.last, listener.acted = Reply.plain(text), began or listener.run.crashes > 0
        await retry_on_store_error(lambda: store.write(listener.finish, True))

    async def _attempt(self, listener: RunListener) -> None:
        run, caller = listener.run, listener.caller
        if run.crashes >= MAX_CRASHES:
            raise GatehouseError("The gateway kept going down during this run. Nothing ran twice.")
        order = await self._store.write(self._begin, listener.kind, run, caller)
        if order is None:
            return
        await self._agent.reset(caller)
        text = order.text
        if order.skills:  # Also on a resumed run: what a skill opens is held in memory.
            workspace = self._backends.workspace(caller.conversation, caller.role)
            home, config = self._source.home, self._source.current
            skills = await load_skills(order.skills, home, config, workspace, caller.role)
            text = f"{skills}\n\n{text}"
        await self._agent.run(caller, Prompt(text, instructions=_INSTRUCTIONS), listener)

    def _begin(self, db: Db, kind: Kind, run: Run, caller: Caller) -> Order | None:
        if not sql.open_run(db, run.id):
            return None
        key = caller.conversation.key
        kind.chats(db, run)  # No model is paid for an answer that has nowhere to go.
        if history.last_turn(db, key) != run.turn:
            history.forget(db, key)
        if not requests.open_in(db, key):  # One that waited on a card was idle.
            sql.count_attempt(db, run.id, run.crashes)
        return kind.order(db, run)
