"""Tells the owners once when a part fails, and once when it works again."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress

import structlog

from core.config.source import ConfigSource
from core.errors import StoreError
from core.people import Chat
from core.replies import Reply
from core.store import Store
from gateway.access.owners import owners_to_tell
from gateway.delivery.outbox import Outbox
from gateway.delivery.sender import Sender
from gateway.services.health.parts import Parts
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
from sandbox.backends import Backends

log = structlog.get_logger()
LOOK_SECONDS = 2.0
#: A state must last this long to be told, so that a reconnect or a flapping part wakes nobody.
SETTLE_SECONDS = 10.0
#: While one of these fails, a stored message might never be sent.
_NO_OUTBOX = {DATABASE, DISK, LOOPS}


class Alerts:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        outbox: Outbox,
        sender: Sender,
        backends: Backends,
        parts: Parts,
    ) -> None:
        self._store, self._source, self._outbox = store, source, outbox
        self._sender, self._backends, self._parts = sender, backends, parts
        self._owners: list[Chat] = []  # Kept here for when the database cannot say.
        # By topic, the part whose fault was told.
        self._heard: defaultdict[Chat, dict[str, str]] = defaultdict(dict)
        self._logged: dict[str, str] = {}
        self._seen: dict[str, tuple[bool, float]] = {}  # Whether a topic fails, and since when.
        self._cause = ""  # The database's latest fault.

    async def follow_owners(self) -> None:
        with suppress(StoreError):  # Which is then among the things to tell them.
            owners = self._store.peek(owners_to_tell, self._source.current)
            self._owners = [Chat.direct(owner.platform, owner.id) for owner in owners]

    async def keep_telling(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            parts = self._parts.read()
            failing = {part.name for part in parts if part.state == "failing"}
            for topic, fault in self._faults(parts, failing).items():
                if self._has_settled(topic, fails=bool(fault)):
                    self._log(topic, fault)
                    for chat in self._owners:
                        await self._tell(chat, topic, fault, failing)

    def _faults(self, parts: list[Part], failing: set[str]) -> dict[str, Part | None]:
        """Each topic's first failing part, if any. One that the database upsets is left out."""
        # Kept afterwards too, since what it brought down takes a moment to come back.
        why = self._store.displacement() or self._store.trouble.why
        self._cause = cause = self._source.mask(why).rstrip(".") or self._cause
        faults: dict[str, Part | None] = {}
        upset = set()
        for part in parts:
            topic = _topic(part.name)
            quotes_it = cause and cause in part.detail and topic != DATABASE
            if quotes_it or (topic == LOOPS and DATABASE in failing):
                upset.add(topic)
                self._seen.pop(topic, None)
            elif not faults.get(topic):
                faults[topic] = part if part.name in failing else None
        return {topic: fault for topic, fault in faults.items() if topic not in upset}

    def _has_settled(self, topic: str, *, fails: bool) -> bool:
        """Timed from here, since a part may date its fault from well before it showed."""
        if topic not in self._seen or self._seen[topic][0] != fails:
            self._seen[topic] = fails, time.monotonic()
        return time.monotonic() - self._seen[topic][1] >= SETTLE_SECONDS

    def _log(self, topic: str, fault: Part | None) -> None:
        if fault and topic not in self._logged:
            log.error("not ready", part=fault.name, why=fault.detail)
            self._logged[topic] = fault.name
        elif not fault and topic in self._logged:
            log.info("working again", part=self._logged.pop(topic))

    async def _tell(self, chat: Chat, topic: str, fault: Part | None, failing: set[str]) -> None:
        heard = self._heard[chat]
        if bool(fault) == (topic in heard):
            return
        if fault and topic in (SANDBOX, GATE) and self._backends.notice:
            return  # `SandboxNews` tells of these.
        text = f"⚠ Not ready: {fault.detail}" if fault else f"Working again: {heard[topic]}."
        if failing & _NO_OUTBOX or not await self._queued(chat, Reply.plain(text)):
            if f"{chat.platform} {SENDING}" in failing:
                return  # Nothing would keep it, so it waits for one or the other to be mended.
            self._sender.send_unstored(chat, Reply.plain(text))
        if fault:
            heard[topic] = fault.name
        else:
            del heard[topic]

    async def _queued(self, chat: Chat, reply: Reply) -> bool:
        try:
            await self._outbox.post(chat, reply)
        except StoreError:
            return False
        return True


def _topic(name: str) -> str:
    """Parts that fail together are one piece of news."""
    if name == DISK:
        return DATABASE
    return name.removesuffix(f" {RECEIVING}").removesuffix(f" {SENDING}")
