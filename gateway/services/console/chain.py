"""Checks the audit log's chain in the background, since that reads every entry."""

import time
from typing import NamedTuple

from core import audit
from core.database import Db
from core.errors import StoreError
from core.store import Store
from gateway.runtime.lifetime import Lifetime
from gateway.runtime.tasks import Tasks

FRESH_SECONDS = 3600


class Result(NamedTuple):
    at: float
    state: str  # intact, altered or unchecked
    detail: str


class Chain:
    def __init__(self, store: Store, tasks: Tasks, lifetime: Lifetime) -> None:
        self._store, self._tasks, self._lifetime = store, tasks, lifetime
        self.result: Result | None = None
        self.running = False
        #: From the last good check. Held in memory, it also catches a rewrite of the whole log.
        self.head: audit.Head | None = None

    def check(self, unless_newer_than: float = float("inf")) -> None:
        if not self.running and not (self.result and self.result.at > unless_newer_than):
            self.running = True
            self._tasks.spawn(self._check())

    async def _check(self) -> None:
        try:
            self.head = await self._store.scan(self._verify)
            self.result = Result(time.time(), "intact", "")
        except audit.Tampered as error:
            self.result = Result(time.time(), "altered", str(error))
        except StoreError as error:
            self.result = Result(time.time(), "unchecked", str(error))
        finally:
            self.running = False

    def _verify(self, db: Db) -> audit.Head:
        # A stop must not wait for the whole log.
        db.set_progress_handler(self._lifetime.stopping.is_set, 100_000)
        return audit.verify(db, self.head)
