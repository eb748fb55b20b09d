"""Which sandbox works just now, and whether one has ever worked in this home."""

import asyncio
import os
import time
from collections.abc import Callable

import structlog

from core.home import Home
from sandbox.local import confinement
from sandbox.local.confinement import Mechanism

log = structlog.get_logger()

RECORD = "sandbox.worked"  # In the home. Names the mechanism that last worked.
RECHECK_SECONDS = 30
RECHECK_LANDLOCK_SECONDS = 300  # Less urgent, and each refusal of bubblewrap may be logged.


class Availability:
    def __init__(self, home: Home) -> None:
        self._record = home.path / RECORD
        self.mechanism = Mechanism("none", trouble="It has not been probed yet.")
        self.has_worked = True  # Until we know better.
        self.had_bubblewrap = False
        self._probing = asyncio.Lock()
        self._probed = 0.0
        self._looked = asyncio.Event()

    async def probe(self) -> None:
        """Leaves nothing on disk."""
        async with self._probing:
            recorded = await asyncio.to_thread(self._recorded)
            found = await asyncio.to_thread(confinement.detect)
            earlier = self.has_worked and bool(self._probed)
            self.has_worked = earlier or recorded is not None or found.name != "none"
            self.had_bubblewrap |= "bubblewrap" in (recorded, found.name)
            self.mechanism, self._probed = found, time.monotonic()

    async def remember(self) -> None:
        if self.mechanism.name != "none":
            await asyncio.to_thread(self._write, self.mechanism.name)

    async def recheck(self) -> None:
        before = self.mechanism.name
        await self.probe()
        if self.mechanism.name != before:
            now = self.mechanism
            log.warning("the sandbox has changed", before=before, now=now.name, why=now.trouble)
            await self.remember()
        self._wake()

    async def keep_looking(self, wanted: Callable[[], bool]) -> None:
        """Notice when it is mended. A loss shows by itself, when a command cannot enter."""
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            name, age = self.mechanism.name, time.monotonic() - self._probed
            due = name == "none" or (name == "Landlock" and age >= RECHECK_LANDLOCK_SECONDS)
            try:
                if due and wanted():
                    await self.recheck()
                else:
                    self._wake()
            except Exception:  # Such as too many open files. Owners go on hearing of the loss.
                log.exception("could not look for the sandbox, and will look again")
                self._wake()

    def next_look(self) -> asyncio.Event:
        """Set when something may have changed, and at least every `RECHECK_SECONDS`."""
        return self._looked

    def _wake(self) -> None:
        self._looked.set()
        self._looked = asyncio.Event()

    def _recorded(self) -> str | None:
        try:
            return self._record.read_text(errors="replace").strip()
        except FileNotFoundError:
            return None
        except OSError:  # In doubt, there was one.
            return ""

    def _write(self, name: str) -> None:
        try:
            # What works for root, come to look, may not work for the home's own user.
            if self._recorded() != name and self._record.parent.stat().st_uid == os.geteuid():
                self._record.touch(0o600)
                self._record.write_text(f"{name}\n")
        except OSError as error:
            log.warning("not recorded that the sandbox works", error=str(error))
