"""Tells the log, and each owner when they first write, of a compromised package."""

from typing import TYPE_CHECKING

import structlog

from core import advisories
from core.people import Chat, Role
from core.replies import Reply
from gateway.access.allowlists import LOCAL_PLATFORMS
from gateway.chat.slash.base import Invocation

if TYPE_CHECKING:
    from gateway.app import Gateway


async def install(gateway: "Gateway") -> None:
    found = advisories.matches(gateway.source.current.security.acked_advisories)
    for match in found:
        structlog.get_logger().error(
            "security advisory", id=match.advisory.id, found=str(match), fix="gatehouse doctor"
        )
    told: set[str] = set()

    async def tell_owner(call: Invocation) -> None:
        person = call.caller.person
        if call.caller.role is not Role.OWNER or person.key in told:
            return
        acknowledged = gateway.source.current.security.acked_advisories
        text = advisories.notice([each for each in found if each.advisory.id not in acknowledged])
        if text and person.platform not in LOCAL_PLATFORMS:  # The terminal has had its banner.
            # By DM, even if they wrote in a group: it is nobody else's business.
            await gateway.courier.post(Chat.direct(person.platform, person.id), Reply.plain(text))
        told.add(person.key)

    if found:
        gateway.router.observers.append(tell_owner)
