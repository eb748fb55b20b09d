"""Brings a running gateway into line after any change of its settings or its store."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from core.config.source import Change, ConfigSource
from core.wakeup import Wakeup
from gateway.runtime.tasks import Tasks

#: A message applies an edit at once. This is how soon a quiet gateway notices one.
_LOOK_SECONDS = 1
#: A step compares what is with what should be, so running it twice does no harm.
Step = Callable[[], Awaitable[object]]


class Reconciler:
    """Each step has a task of its own, so one that fails or hangs holds up no other."""

    def __init__(
        self, source: ConfigSource, tasks: Tasks, changed: asyncio.Event, steps: Mapping[str, Step]
    ) -> None:
        """Whoever changes the store in a way that a step must see sets `changed`."""
        self._source, self._tasks, self._changed, self._steps = source, tasks, changed, steps
        self._due = {name: Wakeup() for name in steps}
        self._edited = False
        source.on_change(self._note_edit)

    def start(self) -> None:
        """Run every step now, and again after each `reconcile`."""
        for name in self._steps:
            self._tasks.spawn(self._repeat(name))

    def reconcile(self) -> None:
        for due in self._due.values():
            due.ring()

    async def watch(self) -> None:
        """Call `reconcile` after each change, until cancelled."""
        while True:
            if self._changed.is_set() or self._edited:
                self._changed.clear()
                self._edited = False
                self.reconcile()
            try:
                async with asyncio.timeout(_LOOK_SECONDS):
                    await self._changed.wait()
            except TimeoutError:
                _ = self._source.current  # Reading the settings is what notices an edit.

    def _note_edit(self, _: Change) -> None:
        """Any thread may call this."""
        self._edited = True

    async def _repeat(self, name: str) -> None:
        due = self._due[name]
        while True:
            await self._tasks.keep_running(f"Updating {name}", self._steps[name], due, vital=False)
            await due.sleep(None)
