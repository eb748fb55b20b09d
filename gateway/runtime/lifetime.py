"""When this run of the gateway began, and whether it has been told to stop."""

import asyncio
import time
from contextvars import ContextVar

#: True for a gateway that shares its process with other profiles.
SHARED = ContextVar("shared", default=False)


class Lifetime:
    def __init__(self) -> None:
        self.started_at = time.time()
        self.stopping = asyncio.Event()

    def stop(self) -> None:
        self.stopping.set()
