"""Reaching a running gateway from another process. These functions block."""

import http.client
import os
import resource
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import msgspec

from core import descriptors
from core.errors import GatehouseError
from core.home import Home
from gateway.runtime import lock
from gateway.services.health.report import Health

ANSWER_SECONDS = 10
POLL_SECONDS = 0.2
#: A running gateway takes a moment to notice that a refused token has been replaced.
_FAILED_SECONDS = 3


class Unreachable(GatehouseError):
    """The gateway is down, still starting, or hung."""


class NotRunning(Unreachable):
    exit_status = 3  # As from `systemctl status`.


def key_file(home: Home) -> Path:
    return home.path / "control.key"


def ask(home: Home, verb: Literal["status", "stop", "restart"] = "status") -> Health:
    """The gateway's health, as it was before it obeyed."""
    # The lock comes first: after a crash, the address may have passed to another program.
    if (pid := lock.holder(home)) is None:
        raise NotRunning(f"No gateway is running on {home.path}.")
    if shortage := _shortage_in(pid):
        raise Unreachable(shortage)
    try:
        address = urlsplit(home.url.read_text(encoding="utf-8")).netloc
        headers = {"Authorization": f"Bearer {key_file(home).read_text(encoding='utf-8')}"}
        with closing(http.client.HTTPConnection(address, timeout=ANSWER_SECONDS)) as connection:
            connection.request("POST", f"/control/{verb}", headers=headers)
            response = connection.getresponse()
            body = response.read()
        if response.status == http.client.CONFLICT:
            raise GatehouseError(body.decode(errors="replace"))
        return msgspec.json.decode(body, type=Health)
    except (OSError, ValueError, http.client.HTTPException, msgspec.DecodeError) as error:
        raise Unreachable(
            f"The gateway (process {pid}) does not answer: it is starting, stopping or hung. "
            "See `gatehouse logs`."
        ) from error


def _shortage_in(pid: int) -> str:
    """With no descriptor left, it cannot take the connection by which it would say so."""
    if sys.platform == "linux" and pid:
        with suppress(OSError):
            allowed, _ = resource.prlimit(pid, resource.RLIMIT_NOFILE)
            if len(os.listdir(f"/proc/{pid}/fd")) >= allowed > 0:
                return descriptors.too_few(allowed)
    return ""


def wait_until_receiving(
    home: Home, seconds: float, *, since: float = 0, gave_up: Callable[[], str] = str
) -> Health:
    """Wait for a run that began after `since`. `gave_up` says why none is coming, if it knows."""
    began = time.monotonic()
    while True:
        try:
            health = ask(home)
        except Unreachable as error:
            if reason := gave_up():
                raise GatehouseError(reason) from error
            why = str(error)
        else:
            if health.started_at <= since:
                why = "The earlier run has not ended."
            elif health.is_receiving:
                return health
            else:
                why = " ".join(health.faults)
                failed = any(each.state == "failed" for each in health.platforms.values())
                if failed and time.monotonic() > began + _FAILED_SECONDS:
                    raise GatehouseError(f"The gateway is running, but {why}")
        if time.monotonic() > began + seconds:
            raise GatehouseError(f"The gateway is not receiving after {seconds:g} s. {why}")
        time.sleep(POLL_SECONDS)


def wait_until_stopped(home: Home, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (pid := lock.holder(home)) is not None:
        if time.monotonic() > deadline:
            raise GatehouseError(
                f"The gateway (process {pid}) is still running after {seconds:g} s. "
                "Killing it loses no message."
            )
        time.sleep(POLL_SECONDS)
