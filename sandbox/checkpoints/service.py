"""The gateway's way to the engine. Nothing here holds up the event loop."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import structlog

from approvals.grant import Grant
from core.config.source import ConfigSource
from sandbox.checkpoints import scopes
from sandbox.checkpoints.engine import Engine
from sandbox.checkpoints.entries import CheckpointError, Scope
from sandbox.checkpoints.pool import Pool
from sandbox.checkpoints.reports import Rollback
from sandbox.checkpoints.spans import Span
from sandbox.checkpoints.turns import Order

log = structlog.get_logger()
T = TypeVar("T")
#: How long a command waits for a checkpoint. Then it runs without, and its turn says so.
FIRST_WAIT_SECONDS = 5
WAIT_SECONDS = 60
CLOSE_SECONDS = 5
BEHIND = "A checkpoint of this workspace is still being taken."


class Checkpoints:
    def __init__(self, source: ConfigSource) -> None:
        self.folder = str(source.home.checkpoints)
        self.fault = ""  # Until a checkpoint next succeeds.
        self.last_failed: Scope | None = None
        self.damage = ""  # What the last reading of the whole store found.
        #: Set while what a crash left is being dealt with, which must come first.
        self.recovery: asyncio.Task[None] | None = None
        self._source, self._pool = source, Pool(self.folder)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._scanned: set[str] = set()  # Workspaces that have had a whole checkpoint.
        self._overdue: dict[str, asyncio.Task[str]] = {}

    @property
    def enabled(self) -> bool:
        return self._source.current.checkpoints.enabled

    @property
    def problems(self) -> list[str]:
        fault = self.fault and f"Changes cannot be undone just now. {self.fault}"
        return [each for each in (fault, self.damage) if each and self.enabled]

    def is_behind(self, workspace: str) -> bool:
        return workspace in self._overdue

    def is_ready(self, workspace: str) -> bool:
        first_is_running = workspace in self._queues and workspace not in self._scanned
        return not (first_is_running or self.is_behind(workspace))

    async def wait_until_ready(self, workspace: str, seconds: float) -> None:
        """Give a first checkpoint that is under way this long to end."""
        if workspace not in self._scanned and (queue := self._queues.get(workspace)):
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds), queue:
                    return

    async def scope(self, workspace: Path) -> Scope:
        source = self._source
        return await asyncio.to_thread(scopes.scope_for, source.current, source.home, workspace)

    async def ask(self, method: Callable[..., T], *arguments: object) -> T:
        """Run a method of `Engine` in a worker."""
        if self.recovery and self.recovery is not asyncio.current_task():
            await asyncio.wait([self.recovery])
        try:
            return await self._pool.call(
                scopes.limits_for(self._source.current), method, *arguments
            )
        except CheckpointError as error:
            log.error("checkpoints failed", error=str(error), notes=getattr(error, "__notes__", ""))
            self.fault = str(error)
            raise

    async def take(self, scope: Scope, begin: Sequence[Span] = (), end: Sequence[str] = ()) -> str:
        """Take a checkpoint, however long that takes. Returns its fault, if it has one."""
        # One at a time, or several workers would sit waiting for the same folder.
        async with self._queues.setdefault(scope.workspace, asyncio.Lock()):
            try:
                await self.ask(Engine.checkpoint, scope, begin, end)
            except CheckpointError as error:
                self.last_failed = scope
                return str(error)
        self._scanned.add(scope.workspace)
        self.fault = ""
        return ""

    def prepare(self, scope: Scope) -> None:
        """Start on a workspace's first checkpoint, such as while a card waits."""
        if scope.workspace not in self._scanned and scope.workspace not in self._queues:
            self.spawn(self.take(scope))

    async def wait_for(self, scope: Scope, taking: "asyncio.Task[str]") -> str:
        """Returns why that checkpoint gives no cover, or nothing. It goes on in any case."""
        name = scope.workspace
        if not self.is_behind(name):
            await asyncio.wait([taking], timeout=FIRST_WAIT_SECONDS)
            if not taking.done() and await self._has_had_one(scope):
                await asyncio.wait([taking], timeout=WAIT_SECONDS - FIRST_WAIT_SECONDS)
        if taking.done():
            return taking.result()
        if self._overdue.setdefault(name, taking) is taking:
            taking.add_done_callback(lambda _: self._overdue.pop(name))
        return BEHIND

    async def roll_back(self, grant: Grant, scope: Scope, who: str) -> Rollback:
        order = Order(*grant.spend().arguments["order"])
        return await self.ask(Engine.roll_back, scope, order, who)

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """For what must be finished even if the turn that wanted it is stopped."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        """What is cut off here is taken up at the next start, as after a crash."""
        if self._tasks and not self._overdue:
            await asyncio.wait(self._tasks, timeout=CLOSE_SECONDS)
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        await self._pool.close()

    async def _has_had_one(self, scope: Scope) -> bool:
        if scope.workspace in self._scanned:
            return True
        try:
            async with asyncio.timeout(FIRST_WAIT_SECONDS):
                return await self.ask(Engine.has_scanned, scope)
        except (CheckpointError, TimeoutError):
            return False
