"""The state of each thing that answering a message needs. Reading it never uses the database."""

import os
import time
from collections.abc import Iterator

from msgspec.structs import replace

from agent.models.base import ModelError
from agent.models.catalog import NO_MODEL, Models
from core import descriptors
from core.config.source import ConfigSource
from core.store import Store
from gateway.delivery.registry import AdapterRegistry, PlatformStatus
from gateway.runtime.tasks import Tasks
from gateway.services.health.report import (
    DATABASE,
    DISK,
    GATE,
    LOOPS,
    RECEIVING,
    SANDBOX,
    SENDING,
    Part,
)
from gateway.services.health.sql import RECENT_SECONDS
from sandbox.backends import Backends

#: With less room than this, reads still work but the next commit may not.
MIN_FREE_BYTES = 2**20
#: A model that has not answered for this long after a failure, though asked again, is down.
MODEL_SECONDS = 22.0
#: This many lost connections within `RECENT_SECONDS` are worth the operator's time.
DROPS_TO_REPORT = 3
_CHECK_THE_LINK = "Check this machine's network and the platform's status. It is tried again."


class Parts:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        tasks: Tasks,
        adapters: AdapterRegistry,
        models: Models,
        backends: Backends,
    ) -> None:
        self._store, self._source, self._tasks = store, source, tasks
        self._adapters, self._models, self._backends = adapters, models, backends
        self._last: dict[str, Part] = {}

    def read(self) -> list[Part]:
        """Call it often: a part that cannot date its own state is dated by the first reading."""
        found = [self._database(), self._disk(), _open_files(), *self._platforms(), self._model()]
        found += [*self._sandbox(), *self._checkpoints(), self._loops()]
        self._last = {part.name: self._finished(part) for part in found}
        return list(self._last.values())

    def _finished(self, part: Part) -> Part:
        last = self._last.get(part.name)
        since = last.since if last and last.state == part.state else part.since or time.time()
        return replace(part, since=since, detail=self._source.mask(part.detail))

    def _database(self) -> Part:
        store, trouble = self._store, self._store.trouble
        if why := store.displacement():
            return Part(DATABASE, "failing", "moved, deleted or replaced", why)
        if store.is_damaged:
            return Part(DATABASE, "failing", "damaged", trouble.why, trouble.since)
        if trouble.count > 1:
            return Part(DATABASE, "failing", "reads or writes fail", trouble.why, trouble.since)
        return Part(DATABASE)

    def _disk(self) -> Part:
        home = self._source.home.path
        try:
            disk = os.statvfs(home)
        except OSError as error:
            why = f"Cannot reach {home}: {error.strerror}. Mount it or put it back."
            return Part(DISK, "failing", "out of reach", why)
        if disk.f_flag & os.ST_RDONLY:
            why = f"The disk that holds {home} is read-only. Check it, and mount it for writing."
            return Part(DISK, "failing", "read-only", why)
        if disk.f_bavail * disk.f_frsize < MIN_FREE_BYTES or (disk.f_files and not disk.f_favail):
            why = f"The disk that holds {home} is full. Free some space."
            return Part(DISK, "failing", "full", why)
        return Part(DISK)

    def _platforms(self) -> Iterator[Part]:
        statuses = self._adapters.statuses
        for name in dict.fromkeys((*self._source.current.enabled_platforms(), *statuses)):
            # One that could not even be built has no status, and must not pass for healthy.
            status = statuses.get(name) or PlatformStatus(
                "failed", None, "It could not be started."
            )
            advice = self._advice(status)
            yield _receiving(name, status, advice)
            if fault := status.sends.fault():
                why = f"Nothing can be sent on {name}: {fault[1].rstrip('.')}. {advice}"
                yield Part(f"{name} {SENDING}", "failing", "every send fails", why, fault[0])
            else:
                yield Part(f"{name} {SENDING}")

    def _advice(self, status: PlatformStatus) -> str:
        """The network is blamed only if nothing nearer is at fault."""
        if status.state == "failed":
            return "`gatehouse doctor` checks its settings."
        if self._store.trouble.why or self._store.displacement() or descriptors.shortage():
            return "It is tried again."
        return _CHECK_THE_LINK

    def _model(self) -> Part:
        config = self._source.current
        if config.agent.kind == "acp":
            return Part("model", detail="The outside agent uses its own, which is not watched.")
        try:
            chain = self._models.chain(config)
        except ModelError as error:
            return Part("model", "failing", "its settings cannot work", str(error))
        if not chain:
            return Part("model", "degraded", "none is set up", NO_MODEL)
        main = chain[0]
        if not main.trouble or time.time() - main.trouble.since < MODEL_SECONDS:
            return Part("model", detail=main.name)
        why, since = f"The model {main.name} is failing. {main.trouble.why}", main.trouble.since
        if all(each.trouble for each in chain):
            return Part("model", "failing", "every request fails", why, since)
        return Part("model", "degraded", "a fallback stands in", why, since)

    def _sandbox(self) -> Iterator[Part]:
        """What was lost is failing. What this machine never had is only degraded."""
        state = self._backends.condition()
        if state.fault:
            yield Part(SANDBOX, "failing", "not working", state.fault)
        elif state.shortfall:
            yield Part(SANDBOX, "degraded", "missing or incomplete", state.shortfall)
        else:
            yield Part(SANDBOX, detail=self._backends.description)
        if state.gate_is_lost:
            yield Part(GATE, "failing", "it has stopped working", state.no_gate)
        elif state.no_gate:
            yield Part(GATE, "degraded", "it cannot be built here", state.no_gate)
        elif self._source.current.terminal.network == "ask":
            yield Part(GATE)

    def _checkpoints(self) -> Iterator[Part]:
        checkpoints = self._backends.checkpoints
        why = " ".join(checkpoints.problems)
        if why and checkpoints.fault:
            why += " `gatehouse doctor` examines their store. It is tried again."
            yield Part("checkpoints", "failing", "none can be taken", why)
        elif why:
            yield Part("checkpoints", "degraded", "some are damaged", why)
        elif checkpoints.enabled:
            yield Part("checkpoints")

    def _loops(self) -> Part:
        if vital := self._tasks.problems(only_vital=True):
            return Part(LOOPS, "failing", "a loop keeps failing", " ".join(vital))
        if others := self._tasks.problems():
            return Part(LOOPS, "degraded", "a change cannot be applied", " ".join(others))
        return Part(LOOPS)


def _open_files() -> Part:
    why = descriptors.shortage()
    return Part("open files", "failing", "none left", why) if why else Part("open files")


def _receiving(platform: str, status: PlatformStatus, advice: str) -> Part:
    name = f"{platform} {RECEIVING}"
    if status.state != "connected":
        problem = f"{status.problem.rstrip('.')}. " if status.problem else ""
        why = f"{platform} is not receiving ({status.state}). {problem}{advice}"
        return Part(name, "failing", status.state, why)
    drops = [at for at in status.drops if time.time() - at < RECENT_SECONDS]
    if len(drops) >= DROPS_TO_REPORT:
        latest = max(status.troubles, key=status.troubles.__getitem__, default="").rstrip(".")
        why = f"{platform} keeps reconnecting, most recently because of: {latest}."
        return Part(name, "degraded", "keeps reconnecting", f"{why} {_CHECK_THE_LINK}", drops[0])
    return Part(name)
