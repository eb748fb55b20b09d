"""What an operator should be told: about the settings, and about what is degraded just now."""

import asyncio

from approvals import advice
from approvals.actions import Caller
from approvals.gate import Gate
from core.config.source import ConfigSource
from core.store import Store
from gateway.access import authorization
from gateway.delivery.registry import AdapterRegistry
from gateway.runtime.tasks import Tasks
from gateway.services.health.parts import Parts
from sandbox.backends import Backends


class Diagnostics:
    """Its text is not masked."""

    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        tasks: Tasks,
        adapters: AdapterRegistry,
        gate: Gate,
        backends: Backends,
        parts: Parts,
    ) -> None:
        self.parts = parts
        self._store, self._source, self._tasks = store, source, tasks
        self._adapters, self._gate, self._backends = adapters, gate, backends

    @property
    def runs_in(self) -> str:
        return self._backends.description

    def files_of(self, caller: Caller) -> str:
        """Where this conversation's files are."""
        workspace = self._backends.workspace(caller.conversation, caller.role)
        return self._backends.whereabouts(workspace)

    def undo_for(self, caller: Caller) -> str:
        return self._backends.undo_state(self._backends.workspace(caller.conversation, caller.role))

    async def warnings(self) -> list[str]:
        """Every entry of every list is examined, which is too much for the event loop."""
        config = self._source.current
        serves_others = bool(self._adapters.statuses)
        access = await self._store.scan(authorization.warnings, config) if serves_others else []
        policy = await asyncio.to_thread(advice.warnings, config)
        return [*config.warnings, *access, *policy, *self._backends.warnings]

    def problems(self) -> list[str]:
        found = list(self._backends.warnings)
        if problem := self._source.problem:
            found.append(f"Degraded: the last good settings are in force. {problem}")
        if self._gate.judge_fault:
            found.append(f"Smart mode is asking people instead: {self._gate.judge_fault}")
        if (tirith := self._gate.tirith.status(self._source.current)).state != "ok":
            found.append(f"tirith: {tirith.detail.rstrip('.')}. {tirith.fix}")
        return [*found, *self._backends.checkpoints.problems, *self._tasks.problems()]
