"""Reports each edit of the settings: at the terminal, in the audit log and to the owners."""

import json
import time
from collections import deque
from collections.abc import Callable

from core import audit
from core.config.changes import Change, since, snapshot
from core.config.schema import Config
from core.config.source import ConfigSource
from core.database import Db
from core.store import Store
from gateway.access.owners import OwnerNotices
from gateway.delivery import adapter_state

# The settings that the daemon last ran with lie beside the adapters' state, under no platform.
_NAMESPACE, _KEY = "(gateway)", "policy"


class EditAnnouncer:
    """Shows a refused or loosening edit to whoever is at the terminal."""

    def __init__(self, source: ConfigSource, announce: Callable[[str], None]) -> None:
        self._source, self._announce = source, announce
        self._edits: deque[Change] = deque()
        source.on_change(self._edits.append)

    async def follow(self) -> None:
        while self._edits:
            self.show(self._edits.popleft())

    def show(self, change: Change) -> None:
        if notice := _notice(change):
            self._announce(self._source.mask(notice))


class EditRecorder:
    def __init__(self, store: Store, source: ConfigSource, owners: OwnerNotices) -> None:
        self._store, self._source, self._owners = store, source, owners
        self._edits: deque[Change] = deque()
        self._remembered: Config | None = None

    async def start(self) -> Change:
        """Records and returns what was edited while the daemon was down."""
        config = self._source.current
        self._source.on_change(self._edits.append)
        change = await self._store.scan(_since_last_run, config)
        await self._store.write(self._record, change)
        await self._remember(config)
        return change

    async def follow(self) -> None:
        config = self._source.current
        while self._edits:
            await self._store.write(self._record, self._edits[0])
            self._edits.popleft()
        await self._remember(config)  # Last, so that a crash may repeat a report but not lose it.

    async def _remember(self, config: Config) -> None:
        if config is not self._remembered:
            await self._store.write(_remember, config)
            self._remembered = config

    def _record(self, db: Db, change: Change) -> None:
        if not (change.error or change.lines):
            return
        outcome = "refused" if change.error else "loosened" if change.loosened else "changed"
        subject = self._source.mask(change.error or "\n".join(change.lines))
        audit.record(db, "policy", now=time.time(), subject=subject, outcome=outcome)
        if notice := _notice(change):
            self._owners.put(db, notice)


def _notice(change: Change) -> str:
    if change.error:
        return f"⚠ The settings could not be read, so the last good ones stay. {change.error}"
    return "\n".join(["⚠ The policy was loosened:", *change.loosened]) if change.loosened else ""


def _remember(db: Db, config: Config) -> None:
    adapter_state.remember(db, _NAMESPACE, _KEY, json.dumps(snapshot(config)))


def _since_last_run(db: Db, config: Config) -> Change:
    """Nothing, at the very first start."""
    stored = adapter_state.recall(db, _NAMESPACE, _KEY).get(_KEY)
    return since(json.loads(stored), config) if stored else Change()
