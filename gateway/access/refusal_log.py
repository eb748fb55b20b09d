"""Logs why an event was turned away, at a rate that a flood cannot raise."""

import asyncio

import structlog

from core.events import Event

log = structlog.get_logger()
LINES_A_MINUTE = 60


class RefusalLog:
    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def note(self, kind: str, event: Event, reason: str) -> None:
        count = self._counts[kind] = self._counts.get(kind, 0) + 1
        if count == 1:
            asyncio.get_running_loop().call_later(60, self._sum_up, kind)
        if count <= LINES_A_MINUTE:
            write = log.warning if kind == "unauthorized" else log.info
            write(kind, person=event.sender.key, chat=event.chat.key, reason=reason)

    def _sum_up(self, kind: str) -> None:
        if (unlisted := self._counts.pop(kind) - LINES_A_MINUTE) > 0:
            log.warning(kind, more_in_the_last_minute=unlisted)
