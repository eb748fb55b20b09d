"""Doctor's findings, shared between visits: an examination reads the whole database."""

import asyncio
import time
from typing import TYPE_CHECKING

from core.checks import Check
from gateway.services import doctor

if TYPE_CHECKING:
    from gateway.app import Gateway

FRESH_SECONDS = 600


class DoctorCache:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._task: asyncio.Task[list[Check]] | None = None
        self._began = 0.0

    def forget(self) -> None:
        if self._task and self._task.done():
            self._task = None

    async def findings(self) -> tuple[float, list[Check]]:
        """When, and what. Offline, so that a visit costs no call to a model or a platform."""
        if time.time() - self._began > FRESH_SECONDS:
            self.forget()
        if self._task is None:
            work = doctor.examine(self._gateway.source.home, offline=True)
            self._task, self._began = self._gateway.tasks.spawn(work), time.time()
        return self._began, await asyncio.shield(self._task)
