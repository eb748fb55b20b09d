"""What running unattended takes: health routes, systemd's notifications and /restart."""

import asyncio
from typing import TYPE_CHECKING

import structlog

from core.database import Db, explained
from core.errors import StoreError
from core.textfiles import write_atomically
from gateway.runtime import notify
from gateway.services import restart
from gateway.services.health import client, sql
from gateway.services.health.routes import Routes

if TYPE_CHECKING:
    from gateway.app import Gateway


async def install(gateway: "Gateway") -> None:
    if not gateway.daemon:
        return
    key_file = client.key_file(gateway.source.home)
    with explained(key_file):
        await asyncio.to_thread(write_atomically, key_file, Routes(gateway).key.encode())
    gateway.cleanup.callback(key_file.unlink, missing_ok=True)
    gateway.slash.add(restart.COMMAND)
    gateway.tasks.spawn(notify.feed_watchdog())

    def begin(db: Db) -> None:
        sql.note_start(db, gateway.started_at)
        restart.confirm(db, gateway)

    async def started() -> None:
        notify.send("READY=1")

    async def end(failure: type[BaseException] | None, *_: object) -> None:
        try:
            if not failure:
                await gateway.store.write(sql.note_stop)
        except StoreError as error:
            structlog.get_logger().warning("this stop will count as a crash", error=str(error))

    await gateway.store.write(begin)
    gateway.on_started.append(started)
    gateway.cleanup.push_async_exit(end)
