"""Gives everything that was allowed a closing entry in the audit log, even after a crash."""

import asyncio
import os
import secrets
import time
from collections.abc import Callable
from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, lockf
from functools import partial
from typing import TypeVar

from approvals.execution import Ending, Execution, Result
from approvals.requests.request import Request
from core import audit
from core.database import Db, explained
from core.store import Store

T = TypeVar("T")
EVENT = "result"
_CARRIED_OVER = ("kind", "tool", "place", "turn", "source", "agent", "request", "by", "approvers")


class Results:
    """Several gateways can share a store. Each locks a byte of one file, which the kernel frees
    however it ends, so the others can tell its runs from those that a crash cut off."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._process = secrets.randbits(31)
        self._descriptor: int | None = None
        self._unwritten: dict[str, Result] = {}

    async def begin(self, decide: Callable[[Db, Callable[[int], None]], T]) -> tuple[T, Execution]:
        """Run a transaction. If it lets something run, it passes the id of the decision's audit
        entry to its second argument. If not, the execution leaves no trace."""
        key = secrets.token_hex(8)
        execution = Execution(partial(self._report, key))
        try:
            found = await self._store.write(lambda db: decide(db, partial(self._open, db, key)))
        except asyncio.CancelledError:  # The transaction goes ahead all the same.
            execution.end(Ending.STOPPED)
            raise
        execution.begin()
        return found, execution

    async def settle(self) -> None:
        """Write what the store refused earlier, and close what a dead gateway left open."""
        for key, result in list(self._unwritten.items()):
            await self._store.write(_close, key, result)
            self._unwritten.pop(key, None)
        if self._store.peek(self._of_others):
            await self._store.write(self._close_abandoned)

    async def close(self) -> None:
        """Call after the store has closed."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _open(self, db: Db, key: str, decision: int) -> None:
        self._locks()
        db.execute("INSERT INTO open_runs VALUES (?, ?, ?)", (key, decision, self._process))

    def _report(self, key: str, result: Result) -> None:
        """Nobody waits for this write, so it shares the commit of the next."""

        def note(writing: asyncio.Future[None]) -> None:
            if writing.exception():
                self._unwritten[key] = result

        self._store.submit(_close, key, result).add_done_callback(note)

    def _of_others(self, db: Db) -> list[tuple[str, int]]:
        query = "SELECT key, process FROM open_runs WHERE process != ? ORDER BY decision"
        return db.execute(query, (self._process,)).fetchall()

    def _close_abandoned(self, db: Db) -> None:
        locks = self._locks()
        for key, process in self._of_others(db):
            try:
                lockf(locks, LOCK_EX | LOCK_NB, 1, process)
            except (BlockingIOError, PermissionError):
                continue  # Its gateway lives.
            lockf(locks, LOCK_UN, 1, process)
            _close(db, key, Result(Ending.UNKNOWN))

    def _locks(self) -> int:
        if self._descriptor is None:
            path = self._store.home.path / "runs.lock"
            with explained(path):
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
                if os.geteuid() == 0:  # Root may be acting for the gateway's user.
                    owner = path.parent.stat()
                    os.fchown(descriptor, owner.st_uid, owner.st_gid)
                lockf(descriptor, LOCK_EX, 1, self._process)
            self._descriptor = descriptor
        return self._descriptor


def approval_of(db: Db, request: Request) -> int:
    """The audit entry that approved it, or else the latest, which is that of its claim."""
    row = db.execute(
        "SELECT id FROM audit INDEXED BY audit_by_outcome WHERE outcome = 'approved'"
        " AND event = 'decision' AND instr(details, ?) ORDER BY id DESC LIMIT 1",
        (f'"request": "{request.id}"',),
    ).fetchone()
    return int(row[0]) if row else audit.head(db).id


def _close(db: Db, key: str, result: Result) -> None:
    for (number,) in db.execute(
        "DELETE FROM open_runs WHERE key = ? RETURNING decision", (key,)
    ).fetchall():
        facts = {"decision": number, "exit": result.status, "seconds": result.seconds}
        details = {name: value for name, value in facts.items() if value is not None}
        about = {}
        if decision := audit.get(db, number):
            details |= {k: v for k, v in decision.details.items() if k in _CARRIED_OVER}
            names = ("person", "conversation", "subject", "rules")
            about = {name: getattr(decision, name) for name in names}
        audit.record(db, EVENT, now=time.time(), outcome=result.ending, details=details, **about)
