"""What people are told about a job, apart from its output."""

import time

from approvals.standing import job_grants
from core.config.source import ConfigSource
from core.database import Db
from core.errors import GatehouseError
from core.events import Press
from core.people import Chat, Role
from core.replies import Block, Button, Reply
from core.visible import visible_line
from gateway.access import targets
from gateway.access.allowlists import LOCAL_PLATFORMS
from gateway.access.owners import owners_to_tell
from gateway.delivery.outbox import Outbox
from gateway.delivery.registry import AdapterRegistry
from gateway.services.cron import manage, status
from gateway.services.cron.jobs import Job

BUTTON = "job"


class Notices:
    """Its methods run inside `Store.write`."""

    def __init__(self, source: ConfigSource, adapters: AdapterRegistry, outbox: Outbox) -> None:
        self._source, self._adapters, self._outbox = source, adapters, outbox

    def trouble(self, db: Db, job: Job, text: str, *, all_owners: bool = False) -> None:
        """Tell the creator if they still have access, and the owners unless that was one."""
        config, origin = self._source.current, job.origin
        role = manage.creator_role(db, config, job)
        chats = [origin] if origin and role else []
        an_owner_hears = (
            chats and role is Role.OWNER and job.creator.platform not in LOCAL_PLATFORMS
        )
        if all_owners or not an_owner_hears:
            chats += targets.resolve(db, config, "owners")
        reply = Reply.plain(self._source.mask(f"⚠ The {visible_line(job.label)} {text}"))
        for chat in dict.fromkeys(chats):
            self._outbox.put(db, chat, reply)

    def blocked(self, db: Db, job: Job, entry: job_grants.Entry) -> None:
        config = self._source.current
        owners = owners_to_tell(db, config)
        for owner in owners:
            chat = Chat.direct(owner.platform, owner.id)
            adapter = self._adapters.adapter_for(chat)
            trusted = adapter is not None and adapter.limits.answers_approvals
            offer = entry.grantable and trusted and manage.may_grant(db, config, owner)
            self._outbox.put(db, chat, self._blocked(job, entry, chat if offer else None))
        if job.origin and all(owner.key != job.creator.key for owner in owners):
            offer = entry.grantable and job.creator.platform in LOCAL_PLATFORMS
            reply = self._blocked(job, entry, job.origin if offer else None)
            self._outbox.put(db, job.origin, reply)

    def press(self, db: Db, press: Press, role: Role) -> str:
        manager = manage.Manager(
            db, self._source.current, time.time(), press.sender, role, press.chat
        )
        try:
            entry = manager.grant(press.data.partition(":")[2])
        except GatehouseError as error:
            return str(error)
        if not entry.granted_by:
            self._outbox.put(db, press.chat, self.granted(entry, press.chat))
        return "Granted to this job."

    def granted(self, entry: job_grants.Entry, chat: Chat) -> Reply:
        return Reply.plain(
            f"✅ Granted to job {visible_line(entry.job)}, until it is edited. "
            f"To take it back: {self._adapters.prefix(chat)}cron revoke {entry.id}"
        )

    def _blocked(self, job: Job, entry: job_grants.Entry, offer_in: Chat | None) -> Reply:
        title = f"🚫 The {job.label}, made by {job.creator.label}, was blocked:"
        blocks = [
            Block("plain", visible_line(self._source.mask(title))),
            *status.action_blocks(entry),
        ]
        if offer_in is None:
            who = "An owner can grant it." if entry.grantable else "It cannot be granted."
            return Reply((*blocks, Block("plain", f"{who} You will not be told about it again.")))
        terms = (
            "A grant covers exactly this, for this job alone, until the job is edited. You can "
            f"also type {self._adapters.prefix(offer_in)}cron grant {entry.id}"
        )
        button = Button("Grant to this job", f"{BUTTON}:{entry.id}", "primary")
        return Reply((*blocks, Block("plain", terms)), (button,))
