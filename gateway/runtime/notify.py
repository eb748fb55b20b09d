"""systemd's notify protocol. Without systemd, this does nothing."""

import asyncio
import os
import socket

import structlog


def send(message: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(message.encode(), f"\0{address[1:]}" if address[0] == "@" else address)
    except OSError as error:
        structlog.get_logger().warning("systemd was not notified", error=str(error))


async def feed_watchdog() -> None:
    """Runs on the event loop, so a loop that hangs gets the process restarted."""
    microseconds, own = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    if not microseconds.isdecimal() or os.environ.get("WATCHDOG_PID", own) != own:
        return
    while pause := int(microseconds) / 3e6:
        send("WATCHDOG=1")
        await asyncio.sleep(pause)
