"""Restarting in place. The process keeps its id, so it needs no supervisor and upsets none."""

import asyncio
import signal
import time
from types import FrameType

from approvals.classifier import policy
from core import audit
from core.config.source import ConfigSource
from core.database import Db
from core.errors import ConfigError, GatehouseError
from core.home import Home
from core.people import Chat
from core.replies import Reply
from core.store import Store
from gateway.chat.invocation import Invocation
from gateway.chat.slash.base import Command
from gateway.delivery import inbox
from gateway.delivery.outbox import Outbox
from gateway.platforms import adapter_class, check_platforms
from gateway.runtime import signals
from gateway.runtime.lifetime import SHARED, Lifetime
from gateway.services.openai_api import server
from gateway.services.webhooks import routes
from sandbox.backends import Backends

_wanted: set[Home] = set()


class Restart:
    def __init__(
        self, store: Store, source: ConfigSource, outbox: Outbox, lifetime: Lifetime
    ) -> None:
        self._store, self._source, self._outbox = store, source, outbox
        self._lifetime = lifetime

    def commands(self) -> tuple[Command, ...]:
        return (Command("restart", "restart the gateway", self._restart, owners_only=True),)

    async def check(self) -> None:
        """Raises `GatehouseError` if the next run would refuse the settings as they stand."""
        source, config = self._source, self._source.current
        try:
            if source.problem:
                raise ConfigError(source.problem)
            policy.check(config)
            check_platforms(config)
            server.binding(config)
            await self._store.scan(routes.binding, config)
            for name in config.enabled_platforms():
                await asyncio.to_thread(adapter_class, name)
            if config.terminal.backend == "local":  # No other backend's fault stops a start.
                backends = Backends(source)
                try:
                    await backends.start()
                finally:
                    await backends.close()
        except ConfigError as error:
            raise GatehouseError(
                f"Not restarted, because it would not come back. {error}"
            ) from error

    def begin(self) -> None:
        # A shared process sees to it itself.
        if not self._lifetime.stopping.is_set() and not SHARED.get():
            _wanted.add(self._source.home)
            for number in signals.stopping():
                _give_way_to(number)
        self._lifetime.stop()

    def confirm(self, db: Db) -> None:
        """At the start: tell whoever asked for it."""
        query = "DELETE FROM restart_requests RETURNING platform, chat, thread"
        for row in db.execute(query).fetchall():
            self._outbox.put(db, Chat(*row), Reply.plain("The gateway has restarted."))

    async def _restart(self, call: Invocation, _: str) -> None:
        await self.check()

        def accept(db: Db) -> None:
            # Finished before anything stops, so that a second delivery is only a repeat.
            if inbox.is_open(db, call.item):
                call.finish(db, "Restarting. Open approvals and queued messages are kept.")
                chat, person = call.message.chat, call.caller.person.key
                values = (chat.platform, chat.id, chat.thread)
                db.execute("INSERT OR IGNORE INTO restart_requests VALUES (?, ?, ?)", values)
                audit.record(db, "gateway", now=time.time(), person=person, outcome="restart")
                self._store.after_commit(self.begin)

        await self._store.write(accept)


def take(home: Home) -> bool:
    """Whether this home's gateway stopped in order to start again. True only once."""
    wanted = home in _wanted
    _wanted.discard(home)
    return wanted


def _give_way_to(number: int) -> None:
    """An order to stop that arrives during the drain outranks the restart."""
    earlier = signal.getsignal(number)
    if not callable(earlier):
        return

    def handle(number: int, frame: FrameType | None) -> None:
        _wanted.clear()
        earlier(number, frame)

    signal.signal(number, handle)
