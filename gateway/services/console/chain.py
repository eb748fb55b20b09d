"""Checks the audit log's chain in the background, since that reads every entry."""

import time
from typing import TYPE_CHECKING, NamedTuple

from core import audit
from core.database import Db
from core.errors import StoreError

if TYPE_CHECKING:
    from gateway.app import Gateway

FRESH_SECONDS = 3600


class Result(NamedTuple):
    at: float
    state: str  # intact, altered or unchecked
    detail: str


class Chain:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self.result: Result | None = None
        self.running = False
        #: From the last good check. Held in memory, it also catches a rewrite of the whole log.
        self.head: audit.Head | None = None

    def check(self, unless_newer_than: float = float("inf")) -> None:
        if not self.running and not (self.result and self.result.at > unless_newer_than):
            self.running = True
            self._gateway.tasks.spawn(self._check())

    async def _check(self) -> None:
        try:
            self.head = await self._gateway.store.scan(self._verify)
            self.result = Result(time.time(), "intact", "")
        except audit.Tampered as error:
            self.result = Result(time.time(), "altered", str(error))
        except StoreError as error:
            self.result = Result(time.time(), "unchecked", str(error))
        finally:
            self.running = False

    def _verify(self, db: Db) -> audit.Head:
        # A stop must not wait for the whole log.
        db.set_progress_handler(self._gateway.stopping.is_set, 100_000)
        return audit.verify(db, self.head)
