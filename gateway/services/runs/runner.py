"""Takes each queued run to its end, across restarts."""

import asyncio
import time
from collections.abc import Mapping

import structlog

from approvals.actions import Caller
from approvals.requests import sql as requests
from approvals.requests.broker import Broker
from core.database import Db
from core.errors import StoreError
from core.store import Store
from core.wakeup import Wakeup
from gateway.runtime.tasks import Tasks, cancel, for_each
from gateway.services.runs import sql
from gateway.services.runs.attempts import Attempts, RunListener
from gateway.services.runs.kind import Kind
from gateway.services.runs.sql import Run
from sandbox.processes import Processes

log = structlog.get_logger()
#: Of each kind, so that a flood of webhooks delays no job. One that waits on a card is not counted.
MAX_RUNNING = 4


class Runner:
    """Ring `wakeup` after a run is queued or cancelled, or anyone's rights may have changed."""

    def __init__(
        self,
        store: Store,
        tasks: Tasks,
        broker: Broker,
        processes: Processes,
        attempts: Attempts,
        kinds: Mapping[str, Kind],
        wakeup: Wakeup,
    ) -> None:
        self._store, self._tasks, self._broker = store, tasks, broker
        self._processes, self._attempts, self._kinds = processes, attempts, kinds
        self._wakeup = wakeup
        self._active: dict[tuple[str, str], tuple[RunListener, asyncio.Task[None]]] = {}
        self._settled = Wakeup()
        self._draining = False

    async def serve(self) -> None:
        duties = (self._stop_the_unwanted, self._start_more, self._cancel_leftover_cards)
        while True:
            await for_each(duties, lambda duty: duty())
            await self._wakeup.sleep(None)

    async def drain(self) -> None:
        """Start no new run, and wait for those that are not waiting on a person."""
        self._draining = True
        while any(not listener.on_a_person for listener, _ in self._active.values()):
            await self._settled.sleep(None)

    def _wake(self) -> None:
        self._wakeup.ring()
        self._settled.ring()

    async def _stop_the_unwanted(self) -> None:
        await for_each(list(self._active), self._stop_if_unwanted)

    async def _stop_if_unwanted(self, key: tuple[str, str]) -> None:
        listener, task = self._active[key]
        run, caller = listener.run, listener.caller
        if self._store.peek(sql.open_run, run.id) and not task.done():
            now = self._caller(run)
            if now and now.role is caller.role:
                return
            listener.lost_rights = True
        await cancel(task)
        await self._processes.stop_all(caller.conversation.key)  # First: it needs no database.
        await self._store.write(self._abandon, run, rights_changed=listener.lost_rights)
        del self._active[key]
        self._settled.ring()

    async def _start_more(self) -> None:
        await for_each(self._store.peek(sql.heads), lambda head: self._start(*head))

    async def _start(self, run_id: int, kind: str, source: str) -> None:
        busy = sum(
            each.run.kind == kind and not each.on_a_person for each, _ in self._active.values()
        )
        if busy >= MAX_RUNNING or (kind, source) in self._active:
            return
        if self._draining or not (run := self._store.peek(sql.open_run, run_id)):
            return
        if caller := self._caller(run):
            listener = self._attempts.listener(self._kinds[kind], run, caller, self._wake)
            task = self._tasks.spawn(self._attempts.take(listener))
            task.add_done_callback(lambda _: self._wake())
            self._active[kind, source] = listener, task
        else:
            await self._store.write(self._abandon, run, rights_changed=True)
            self._wake()

    def _caller(self, run: Run) -> Caller | None:
        """A run whose rights cannot be worked out has none."""
        try:
            return self._store.peek(self._kinds[run.kind].caller, run)
        except StoreError:
            raise
        except Exception:
            log.exception("a run's rights could not be worked out", run=run.id)
            return None

    async def _cancel_leftover_cards(self) -> None:
        if self._store.peek(sql.orphaned_requests):
            await self._store.write(self._cancel_orphaned_cards)

    def _abandon(self, db: Db, run: Run, *, rights_changed: bool) -> None:
        if rights_changed and sql.open_run(db, run.id):
            self._kinds[run.kind].cut_off(db, run)
        sql.end(db, run.id, "cancelled")
        self._cancel_orphaned_cards(db)

    def _cancel_orphaned_cards(self, db: Db) -> None:
        for request in filter(None, (requests.get(db, id) for id in sql.orphaned_requests(db))):
            self._broker.cancel(db, request, "Its run has ended.", time.time())
