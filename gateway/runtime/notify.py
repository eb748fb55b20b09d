"""systemd's notify protocol. Without systemd, this does nothing."""

import asyncio
import os
import socket

import structlog

_START_SECONDS = 300  # The units' TimeoutStartSec.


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
    if microseconds := _watchdog_microseconds():
        send(f"WATCHDOG_USEC={microseconds}")  # Ends what `allow_a_start` began.
        while True:
            send("WATCHDOG=1")
            await asyncio.sleep(microseconds / 3e6)


def allow_a_start() -> None:
    """For a process that is about to replace itself: systemd goes on expecting to be fed."""
    if microseconds := _watchdog_microseconds():
        send(f"WATCHDOG_USEC={max(microseconds, _START_SECONDS * 1_000_000)}")


def _watchdog_microseconds() -> int:
    """0 unless this process is watched."""
    microseconds, own = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    watched = microseconds.isdecimal() and os.environ.get("WATCHDOG_PID", own) == own
    return int(microseconds) if watched else 0
