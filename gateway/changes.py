"""Acts on what changes under a running gateway: edited settings, pairings and revocations."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import structlog

from approvals.actions import Surface
from approvals.standing import grants
from core import audit
from core.config.source import Change
from core.database import Db
from core.errors import GatehouseError
from core.people import outranks
from core.replies import Reply
from core.wakeup import Wakeup
from gateway.access.authorization import authorize
from gateway.runtime.tasks import keep_running
from gateway.services import last_policy
from pairing import codes

if TYPE_CHECKING:
    from gateway.app import Gateway

log = structlog.get_logger()
#: A message applies an edit at once. This is how soon a quiet gateway notices one.
_LOOK_SECONDS = 1


class Changes:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._edits: deque[Change] = deque()
        self._wakeup = Wakeup()
        self._due = True
        self._followed = gateway.source.current
        #: Each is awaited after the settings, or another process's hand in the store, changed.
        self.followers: list[Callable[[], Awaitable[object]]] = [self._stop_the_revoked]
        if gateway.daemon:
            self.followers.append(gateway.copies.follow)

    async def start(self) -> None:
        gateway = self._gateway
        config = self._followed = gateway.source.current
        gateway.source.on_change(self._edits.append)
        if gateway.daemon:
            await self._report(await gateway.store.scan(last_policy.changes, config))
            await gateway.store.write(last_policy.remember, config)
        gateway.store.watch(self.follow_now)
        gateway.tasks.spawn(keep_running(self._follow))

    def follow_now(self) -> None:
        self._due = True
        self._wakeup.ring()

    async def _follow(self) -> None:
        gateway = self._gateway
        while True:
            config = gateway.source.current
            edited = config is not self._followed
            while self._edits:
                await self._report(self._edits[0])
                self._edits.popleft()
            if edited and gateway.daemon:
                # After the reports, so that a crash may repeat one but cannot lose it.
                await gateway.store.write(last_policy.remember, config)
            self._followed = config
            if edited and gateway.daemon:
                await self._reconnect()
            if edited or self._due:
                self._due = False
                for follower in self.followers:
                    await follower()
                if gateway.daemon and gateway.store.peek(codes.unwelcomed, gateway.platforms.links):
                    await gateway.store.write(gateway.strangers.welcome)
            await self._wakeup.sleep(_LOOK_SECONDS)

    async def _reconnect(self) -> None:
        for warning in self._gateway.warnings():
            log.warning(warning)
        try:
            await self._gateway.platforms.follow_config()
        except GatehouseError as error:
            log.error("a platform could not be started", error=str(error))
            notice = self._gateway.mask(f"⚠ A platform's new settings are not in use. {error}")
            await self._gateway.store.write(self._gateway.tell_owners, Reply.plain(notice))
        self._gateway.courier.resume()
        self._gateway.conversations.adopt()

    async def _report(self, change: Change) -> None:
        gateway, notice = self._gateway, ""
        if change.error:
            notice = f"⚠ The settings could not be read, so the last good ones stay. {change.error}"
        elif change.loosened:
            notice = "\n".join(["⚠ The policy was loosened:", *change.loosened])

        def record(db: Db) -> None:
            outcome = "refused" if change.error else "loosened" if change.loosened else "changed"
            subject = gateway.mask(str(change.error or "\n".join(change.lines)))
            audit.record(db, "policy", now=time.time(), subject=subject, outcome=outcome)
            if notice:
                gateway.tell_owners(db, Reply.plain(gateway.mask(notice)))

        if notice:
            gateway.announce(gateway.mask(notice))
        if gateway.daemon and (change.error or change.lines):
            await gateway.store.write(record)

    async def _stop_the_revoked(self) -> None:
        gateway, config = self._gateway, self._gateway.source.current
        busy = [lane.caller for lane in gateway.conversations.lanes.values() if lane.turns.items]
        for count, caller in enumerate([*filter(None, busy), *gateway.processes.callers()], 1):
            if count % 100 == 0:
                await asyncio.sleep(0)
            if caller.surface is not Surface.CHAT:
                continue
            conversation = caller.conversation
            role = gateway.store.peek(authorize, config, caller.person, conversation.chat).role
            if outranks(caller.role, role):
                why = "The requester's access changed."
                dropped = await gateway.conversations.stop(conversation, why)
                await gateway.store.write(grants.end_session, conversation.key)
                if role and dropped:
                    text = f"Your access changed, so {dropped} message(s) were dropped."
                    await gateway.courier.post(conversation.chat, Reply.plain(text))
