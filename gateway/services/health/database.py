"""Tries the database, so that a fault shows while the gateway is idle, and so does its end."""

import asyncio
import time
from contextlib import suppress

import structlog

from core import database
from core.database import Db
from core.errors import StoreError
from core.store import Store
from gateway.delivery import adapter_state

log = structlog.get_logger()
LOOK_SECONDS = 3.0
#: Longer than the longest pause between two tries of work that the database holds up.
QUIET_SECONDS = 12.0


class DatabaseWatch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rescued = False

    async def keep_looking(self) -> None:
        try:
            while True:
                await asyncio.sleep(LOOK_SECONDS)
                with suppress(StoreError):  # The store has noted it.
                    await self._look()
        finally:
            await self._rescue()

    async def _look(self) -> None:
        store, trouble = self._store, self._store.trouble
        await self._rescue()
        await store.write(lambda db: None)  # It takes the lock, and touches no disk.
        if self._rescued:  # The files are back.
            store.home.rescued.unlink(missing_ok=True)
            self._rescued = False
        await store.scan(_read_each_table)
        if trouble.why and time.time() - trouble.latest >= QUIET_SECONDS:
            failures = trouble.count
            if store.is_damaged:  # Nothing may ask for the bad page again, and yet it is there.
                await store.scan(database.check, store.home.database)
            await store.write(adapter_state.remember, "(gateway)", "tried", str(time.time()))
            if trouble.count == failures:
                store.note_mended()

    async def _rescue(self) -> None:
        """If the file was deleted, the one that is still open is all that is left of it."""
        if self._rescued or not self._store.displacement():
            return
        self._rescued = True
        try:
            await self._store.save_copy(self._store.home.rescued)
        except StoreError as error:
            log.error("no copy of the open database could be saved", error=str(error))


def _read_each_table(db: Db) -> None:
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage"
    for (name,) in db.execute(query).fetchall():
        db.execute(f"SELECT 1 FROM {database.quoted(name)} NOT INDEXED LIMIT 1").fetchall()
