"""Takes each queued run to its end, across restarts."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import structlog

from agent import history
from agent.base import Prompt
from agent.skills.library import load_skills
from agent.tools.base import ToolContext
from approvals.actions import Action, Caller
from approvals.requests import sql as requests
from core.database import Db
from core.errors import GatehouseError
from core.people import Chat
from core.replies import Reply
from core.wakeup import Wakeup
from gateway.chat.quiet import QuietListener
from gateway.runtime.tasks import cancel, retry_on_store_error
from gateway.services.runs import sql
from gateway.services.runs.sql import Outcome, Run

if TYPE_CHECKING:
    from gateway.app import Gateway

log = structlog.get_logger()
#: Of each kind, so that a flood of webhooks delays no job. One that waits on a card is not counted.
MAX_RUNNING = 4
MAX_CRASHES = 3
SILENT = "[SILENT]"
_INSTRUCTIONS = (
    "A schedule or an event started this run. Your last answer is delivered for you. "
    f"If there is nothing worth reporting, answer only {SILENT}."
)


@dataclass(frozen=True)
class Order:
    text: str
    skills: Sequence[str]


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    reply: Reply
    speaks: bool  # False if the answer asks for nothing to be sent.
    acted: bool  # Whether any tool was called.


class Kind(Protocol):
    """Jobs, or routes."""

    def caller(self, db: Db, run: Run) -> Caller | None:
        """With the rights that it has just now. None if it may not run."""

    def order(self, db: Db, run: Run) -> Order: ...

    def chats(self, db: Db, run: Run) -> list[Chat]:
        """Where its words go. Raises `GatehouseError`."""

    def conclude(self, db: Db, run: Run, result: Result) -> None:
        """Deliver, in the transaction that ends the run."""

    def cut_off(self, db: Db, run: Run) -> None:
        """The run is about to be cancelled, because its rights ended or changed."""


class _Listener(QuietListener):
    def __init__(self, runner: "Runner", run: Run, caller: Caller) -> None:
        super().__init__()
        self.runner, self.run, self.caller = runner, run, caller
        self.on_a_person = self.acted = False

    def working(self, action: Action) -> None:
        self.acted = True

    def waiting(self, on_a_person: bool) -> None:
        self.on_a_person = on_a_person
        self.runner.wake()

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
            self.runner.kinds[self.run.kind].conclude(db, self.run, result)

    async def tell(self, reply: Reply) -> None:
        def put(db: Db) -> None:
            for chat in self.runner.kinds[self.run.kind].chats(db, self.run):
                self.runner.gateway.courier.put(db, chat, reply)

        await self.runner.gateway.store.write(put)


def is_silent(reply: Reply) -> bool:
    """The marker opens the answer or is its last line. Inside a sentence it is only a word."""
    lines = reply.blocks[0].text.strip().upper().splitlines() if reply.blocks else []
    ends = [line.strip(" *_`.") for line in (*lines[:1], *lines[-1:])]
    return bool(ends) and (ends[0].startswith(SILENT) or ends[1] == SILENT)


class Runner:
    def __init__(self, gateway: "Gateway") -> None:
        self.gateway = gateway
        self.kinds: dict[str, Kind] = {}
        self._active: dict[tuple[str, str], tuple[_Listener, asyncio.Task[None]]] = {}
        self._wakeup, self._settled = Wakeup(), Wakeup()

    def wake(self) -> None:
        """Call after a run is queued or cancelled, or anyone's rights may have changed."""
        self._wakeup.ring()
        self._settled.ring()

    async def instructions(self, context: ToolContext) -> str:
        if all(each.caller is not context.caller for each, _ in self._active.values()):
            return ""
        return _INSTRUCTIONS

    async def serve(self) -> None:
        store = self.gateway.store
        while True:
            await self._stop_the_unwanted()
            await self._start_more()
            if store.peek(sql.orphaned_requests):
                await store.write(self._cancel_orphaned_cards)
            await self._wakeup.sleep(None)

    async def drain(self) -> None:
        while any(not listener.on_a_person for listener, _ in self._active.values()):
            await self._settled.sleep(None)

    async def _stop_the_unwanted(self) -> None:
        store = self.gateway.store
        for key, (listener, task) in list(self._active.items()):
            run, caller = listener.run, listener.caller
            if in_hand := not task.done() and bool(store.peek(sql.open_run, run.id)):
                now = store.peek(self.kinds[run.kind].caller, run)
                if now and now.role is caller.role:
                    continue
            await cancel(task)
            await store.write(self._abandon, run, rights_changed=in_hand)
            await self.gateway.processes.stop_all(caller.conversation.key)
            del self._active[key]
            self._settled.ring()

    async def _start_more(self) -> None:
        store = self.gateway.store
        for run_id, kind, source in store.peek(sql.heads):
            busy = sum(
                each.run.kind == kind and not each.on_a_person for each, _ in self._active.values()
            )
            if busy >= MAX_RUNNING or (kind, source) in self._active:
                continue
            if self.gateway.stopping.is_set() or not (run := store.peek(sql.open_run, run_id)):
                continue
            if caller := store.peek(self.kinds[kind].caller, run):
                listener = _Listener(self, run, caller)
                task = self.gateway.tasks.spawn(self._take(listener))
                task.add_done_callback(lambda _: self.wake())
                self._active[kind, source] = listener, task
            else:
                await store.write(self._abandon, run, rights_changed=True)
                self.wake()

    async def _take(self, listener: _Listener) -> None:
        store = self.gateway.store
        try:
            await retry_on_store_error(lambda: self._attempt(listener))
            return
        except asyncio.CancelledError:
            await store.write(sql.forgive_crashes, listener.run.id)
            raise
        except GatehouseError as error:
            text = self.gateway.mask(str(error))
        except Exception:
            log.exception("a run could not be handled", run=listener.run.id)
            text = "Something went wrong inside the gateway. Its log has the details."
        began = store.peek(history.last_turn, listener.caller.conversation.key) == listener.run.turn
        listener.last, listener.acted = Reply.plain(text), began or listener.run.crashes > 0
        await retry_on_store_error(lambda: store.write(listener.finish, True))

    async def _attempt(self, listener: _Listener) -> None:
        gateway, run, caller = self.gateway, listener.run, listener.caller
        if run.crashes >= MAX_CRASHES:
            raise GatehouseError("The gateway kept going down during this run. Nothing ran twice.")
        order = await gateway.store.write(self._begin, run, caller)
        if order is None:
            return
        await gateway.agent.reset(caller)
        text = order.text
        if order.skills:  # Also on a resumed run: what a skill opens is held in memory.
            workspace = gateway.backends.workspace(caller.conversation, caller.role)
            home, config = gateway.source.home, gateway.source.current
            skills = await load_skills(order.skills, home, config, workspace, caller.role)
            text = f"{skills}\n\n{text}"
        await gateway.agent.run(caller, Prompt(text, instructions=_INSTRUCTIONS), listener)

    def _begin(self, db: Db, run: Run, caller: Caller) -> Order | None:
        if not sql.open_run(db, run.id):
            return None
        key, kind = caller.conversation.key, self.kinds[run.kind]
        kind.chats(db, run)  # No model is paid for an answer that has nowhere to go.
        if history.last_turn(db, key) != run.turn:
            history.forget(db, key)
        if not requests.open_in(db, key):  # One that waited on a card was idle.
            sql.count_attempt(db, run.id, run.crashes)
        return kind.order(db, run)

    def _abandon(self, db: Db, run: Run, *, rights_changed: bool) -> None:
        if rights_changed and sql.open_run(db, run.id):
            self.kinds[run.kind].cut_off(db, run)
        sql.end(db, run.id, "cancelled")
        self._cancel_orphaned_cards(db)

    def _cancel_orphaned_cards(self, db: Db) -> None:
        for request in filter(None, (requests.get(db, id) for id in sql.orphaned_requests(db))):
            self.gateway.broker.cancel(db, request, "Its run has ended.", time.time())
