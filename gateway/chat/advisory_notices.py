"""Tells the log, and each owner when they first write, of a compromised package."""

import structlog

from approvals.actions import Caller
from core import advisories
from core.config.source import ConfigSource
from core.people import Chat, Role
from core.replies import Reply
from gateway.access.allowlists import LOCAL_PLATFORMS
from gateway.delivery.outbox import Outbox

log = structlog.get_logger()


class AdvisoryNotices:
    def __init__(self, source: ConfigSource, outbox: Outbox) -> None:
        self._source, self._outbox = source, outbox
        self._found = advisories.matches(source.current.security.acked_advisories)
        self._told: set[str] = set()

    def log_all(self) -> None:
        for match in self._found:
            advisory = match.advisory.id
            log.error("security advisory", id=advisory, found=str(match), fix="gatehouse doctor")

    async def tell(self, caller: Caller) -> None:
        person = caller.person
        if not self._found or caller.role is not Role.OWNER or person.key in self._told:
            return
        known = self._source.current.security.acked_advisories
        text = advisories.notice([each for each in self._found if each.advisory.id not in known])
        if text and person.platform not in LOCAL_PLATFORMS:  # The terminal has had its banner.
            # By DM, even if they wrote in a group: it is nobody else's business.
            await self._outbox.post(Chat.direct(person.platform, person.id), Reply.plain(text))
        self._told.add(person.key)
