"""What people are told about a job, apart from its output."""

import time
from typing import TYPE_CHECKING

from approvals.standing import job_grants
from core.database import Db
from core.errors import GatehouseError
from core.events import Press
from core.people import Chat, Role
from core.replies import Block, Button, Reply
from core.visible import visible_line
from gateway.access import authorization, targets
from gateway.access.allowlists import LOCAL_PLATFORMS
from gateway.cards.audience import MAX_COPIES
from gateway.services.cron import manage, status
from gateway.services.cron.jobs import Job

if TYPE_CHECKING:
    from gateway.app import Gateway

BUTTON = "job"


class Notices:
    """Its methods run inside `Store.write`."""

    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway

    def trouble(self, db: Db, job: Job, text: str) -> None:
        """Tell the creator if they still have access, and the owners unless that was one."""
        config, origin = self._gateway.source.current, job.origin
        role = manage.creator_role(db, config, job)
        chats = [origin] if origin and role else []
        if not chats or role is not Role.OWNER or job.creator.platform in LOCAL_PLATFORMS:
            chats += targets.resolve(db, config, "owners")
        reply = Reply.plain(self._gateway.mask(f"⚠ The {visible_line(job.label)} {text}"))
        for chat in dict.fromkeys(chats):
            self._gateway.courier.put(db, chat, reply)

    def blocked(self, db: Db, job: Job, entry: job_grants.Entry) -> None:
        gateway, config = self._gateway, self._gateway.source.current
        owners = authorization.owners(db, config)[:MAX_COPIES]
        for owner in owners:
            chat = Chat.direct(owner.platform, owner.id)
            adapter = gateway.platforms.adapter_for(chat)
            trusted = adapter is not None and adapter.limits.answers_approvals
            offer = entry.grantable and trusted and manage.may_grant(db, config, owner)
            gateway.courier.put(db, chat, self._blocked(job, entry, chat if offer else None))
        if job.origin and all(owner.key != job.creator.key for owner in owners):
            offer = entry.grantable and job.creator.platform in LOCAL_PLATFORMS
            reply = self._blocked(job, entry, job.origin if offer else None)
            gateway.courier.put(db, job.origin, reply)

    def press(self, db: Db, press: Press, role: Role) -> str:
        gateway = self._gateway
        manager = manage.Manager(
            db, gateway.source.current, time.time(), press.sender, role, press.chat
        )
        try:
            entry = manager.grant(press.data.partition(":")[2])
        except GatehouseError as error:
            return str(error)
        if not entry.granted_by:
            gateway.courier.put(db, press.chat, self.granted(entry, press.chat))
        return "Granted to this job."

    def granted(self, entry: job_grants.Entry, chat: Chat) -> Reply:
        return Reply.plain(
            f"✅ Granted to job {visible_line(entry.job)}, until it is edited. "
            f"To take it back: {self._gateway.copies.prefix(chat)}cron revoke {entry.id}"
        )

    def _blocked(self, job: Job, entry: job_grants.Entry, offer_in: Chat | None) -> Reply:
        title = f"🚫 The {job.label}, made by {job.creator.label}, was blocked:"
        blocks = [
            Block("plain", visible_line(self._gateway.mask(title))),
            *status.action_blocks(entry),
        ]
        if offer_in is None:
            who = "An owner can grant it." if entry.grantable else "It cannot be granted."
            return Reply((*blocks, Block("plain", f"{who} You will not be told about it again.")))
        terms = (
            "A grant covers exactly this, for this job alone, until the job is edited. You can "
            f"also type {self._gateway.copies.prefix(offer_in)}cron grant {entry.id}"
        )
        button = Button("Grant to this job", f"{BUTTON}:{entry.id}", "primary")
        return Reply((*blocks, Block("plain", terms)), (button,))
