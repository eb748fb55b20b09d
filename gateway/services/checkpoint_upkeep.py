"""What checkpoints need between turns: recovery, the first scan, trimming and verifying."""

import asyncio
import itertools
import os
import time
from contextlib import suppress
from pathlib import Path

from core.people import Chat, Conversation, Role
from core.store import Store
from gateway.chat import rollbacks
from sandbox.backends import Backends
from sandbox.checkpoints import spans
from sandbox.checkpoints.engine import Engine
from sandbox.checkpoints.entries import CheckpointError, NoSuchChange, Scope
from sandbox.checkpoints.store import DATABASE

LOOK_SECONDS = 600
TRIM_SECONDS = 3600
VERIFY_SECONDS = 86400
#: A workspace within both is scanned in a moment, so that can wait for its first command.
SMALL_FILES, SMALL_BYTES = 500, 20 * 2**20
_OWNERS = Conversation(Chat("terminal", "checkpoints"), "checkpoints")


class CheckpointUpkeep:
    """`Checkpoints` logs each fault and keeps it for health, so none is raised from here."""

    def __init__(self, store: Store, backends: Backends, *, scans_ahead: bool) -> None:
        self._store, self._backends, self._scans_ahead = store, backends, scans_ahead
        self._checkpoints = backends.checkpoints
        self._folder = Path(backends.checkpoints.folder)

    def recover(self) -> None:
        """Call before any turn is resumed."""
        with suppress(OSError):
            left = {span.workspace for span in spans.current(str(self._folder)) if span.abandoned}
            if left:
                self._checkpoints.recovery = self._checkpoints.spawn(self._recover(left))

    async def keep_up(self) -> None:
        await self._scan_ahead()
        while True:
            with suppress(CheckpointError):
                if await asyncio.to_thread(self._is_due, "trimmed", TRIM_SECONDS):
                    await self._checkpoints.ask(Engine.trim)
                if await asyncio.to_thread(self._is_due, "verified", VERIFY_SECONDS):
                    await self._verify()
                    await self._scan_ahead()
            await asyncio.sleep(LOOK_SECONDS)

    async def look(self) -> None:
        """Try a checkpoint if the last one failed, or if their folder has gone bad since."""
        checkpoints = self._checkpoints
        if not checkpoints.enabled:
            return
        if checkpoints.fault or _is_unusable(self._folder):
            if (failed := checkpoints.last_failed) and _is_there(failed):
                await checkpoints.take(failed)
            elif folder := self._owners_folder():
                await checkpoints.take(await checkpoints.scope(folder))

    def _owners_folder(self) -> Path | None:
        return self._backends.local_folder(self._backends.workspace(_OWNERS, Role.OWNER))

    async def _recover(self, workspaces: set[str]) -> None:
        for workspace in workspaces:
            scope = await self._checkpoints.scope(Path(workspace))
            with suppress(CheckpointError, NoSuchChange):
                for done in await self._checkpoints.ask(Engine.recover, scope):
                    await self._store.write(rollbacks.record, done, "gateway")

    async def _verify(self) -> None:
        lost = await self._checkpoints.ask(Engine.verify)
        found = (
            f"{lost:,} piece(s) of the checkpoints were damaged, so some turns cannot be undone."
        )
        self._checkpoints.damage = f"{found} Check the disk." if lost else ""

    async def _scan_ahead(self) -> None:
        """So that a large workspace is covered by the time of its first command."""
        folder = self._owners_folder()
        if folder and self._scans_ahead and self._checkpoints.enabled:
            scope = await self._checkpoints.scope(folder)
            if await asyncio.to_thread(_is_large, scope.roots):
                await self._checkpoints.take(scope)

    def _is_due(self, name: str, seconds: float) -> bool:
        """By a file's time, so that it also holds across many short runs."""
        with suppress(OSError):
            if (self._folder / DATABASE).exists():
                stamp = self._folder / name
                if not stamp.exists() or time.time() - stamp.stat().st_mtime > seconds:
                    stamp.touch(0o600)
                    return True
        return False


def _is_there(scope: Scope) -> bool:
    return os.path.isdir(scope.workspace)


def _is_unusable(folder: Path) -> bool:
    return os.path.lexists(folder) and not (folder.is_dir() and os.access(folder, os.W_OK))


def _is_large(roots: tuple[str, ...]) -> bool:
    walks = (step for root in roots for step in os.walk(root))
    paths = (os.path.join(at, name) for at, folders, files in walks for name in folders + files)
    first, size = list(itertools.islice(paths, SMALL_FILES + 1)), 0
    for path in first:
        with suppress(OSError):
            size += os.lstat(path).st_size
    return len(first) > SMALL_FILES or size > SMALL_BYTES
