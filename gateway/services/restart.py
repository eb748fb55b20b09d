"""Restarting in place. The process keeps its id, so it needs no supervisor and upsets none."""

import asyncio
import signal
import time
from types import FrameType
from typing import TYPE_CHECKING

from approvals.classifier import policy
from core import audit
from core.database import Db
from core.errors import ConfigError, GatehouseError
from core.home import Home
from core.replies import Reply
from gateway.chat.slash.base import Command, Invocation
from gateway.delivery import inbox
from gateway.foreground import SHARED
from gateway.platforms import adapter_class, check_platforms
from gateway.runtime import signals
from gateway.services.health import sql
from sandbox.backends import Backends

if TYPE_CHECKING:
    from gateway.app import Gateway

_wanted: set[Home] = set()


async def check(gateway: "Gateway") -> None:
    """Raises `GatehouseError` if the next run would refuse settings that this one puts up with."""
    from gateway.services.openai_api import server
    from gateway.services.webhooks import routes

    source, config = gateway.source, gateway.source.current
    try:
        if source.problem:
            raise ConfigError(source.problem)
        policy.check(config)
        check_platforms(config)
        server.binding(config)
        await gateway.store.scan(routes.binding, config)
        for name in config.enabled_platforms():
            await asyncio.to_thread(adapter_class, name)
        if config.terminal.backend == "local":  # No other backend's fault stops a start.
            backends = Backends(source)
            try:
                await backends.start()
            finally:
                await backends.close()
    except ConfigError as error:
        raise GatehouseError(f"Not restarted, because it would not come back. {error}") from error


def begin(gateway: "Gateway") -> None:
    if not gateway.stopping.is_set() and not SHARED.get():  # A shared process sees to it itself.
        _wanted.add(gateway.source.home)
        for number in signals.stopping():
            _give_way_to(number)
    gateway.stop()


def take(home: Home) -> bool:
    """Whether this home's gateway stopped in order to start again. True only once."""
    wanted = home in _wanted
    _wanted.discard(home)
    return wanted


def confirm(db: Db, gateway: "Gateway") -> None:
    for chat in sql.take_restart_requests(db):
        gateway.courier.put(db, chat, Reply.plain("The gateway has restarted."))


def _give_way_to(number: int) -> None:
    """An order to stop that arrives during the drain outranks the restart."""
    earlier = signal.getsignal(number)
    if not callable(earlier):
        return

    def handle(number: int, frame: FrameType | None) -> None:
        _wanted.clear()
        earlier(number, frame)

    signal.signal(number, handle)


async def _restart(call: Invocation, _: str) -> None:
    gateway = call.gateway
    await check(gateway)

    def accept(db: Db) -> None:
        # Finished before anything stops, so that a second delivery is only a repeat.
        if inbox.is_open(db, call.item):
            call.finish(db, "Restarting. Open approvals and queued messages are kept.")
            sql.add_restart_request(db, call.message.chat)
            person = call.caller.person.key
            audit.record(db, "gateway", now=time.time(), person=person, outcome="restart")
            gateway.store.after_commit(lambda: begin(gateway))

    await gateway.store.write(accept)


COMMAND = Command("restart", "restart the gateway", _restart, owners_only=True)
