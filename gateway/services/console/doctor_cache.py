"""Doctor's findings, shared between requests: making them reads the whole database."""

import asyncio
import time

from core.checks import Check
from core.home import Home
from gateway.runtime.tasks import Tasks
from gateway.services import doctor

FRESH_SECONDS = 600


class DoctorCache:
    def __init__(self, home: Home, tasks: Tasks) -> None:
        self._home, self._tasks = home, tasks
        self._task: asyncio.Task[list[Check]] | None = None
        self._began = 0.0

    def forget(self) -> None:
        if self._task and self._task.done():
            self._task = None

    async def findings(self) -> tuple[float, list[Check]]:
        """When, and what. Offline, so that a page costs no call to a model or a platform."""
        if time.time() - self._began > FRESH_SECONDS:
            self.forget()
        if self._task is None:
            work = doctor.examine(self._home, offline=True)
            self._task, self._began = self._tasks.spawn(work), time.time()
        return self._began, await asyncio.shield(self._task)
