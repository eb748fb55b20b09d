"""What a command is, and what it is given."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import structlog

from approvals.actions import Action, Caller, Kind
from approvals.requests import sql as requests
from approvals.requests.request import Choice, Question, Request, State
from core.database import Db
from core.errors import GatehouseError
from core.events import Message
from core.people import Role
from core.replies import Reply
from gateway.cards.card_text import clock
from gateway.delivery import inbox
from gateway.delivery.inbox import Item

if TYPE_CHECKING:
    from gateway.app import Gateway

log = structlog.get_logger()


@dataclass(frozen=True)
class Invocation:
    """One message in hand. Whoever handles it must `finish` or `reply`, or it is handled again."""

    gateway: "Gateway"
    item: Item[Message]
    caller: Caller

    @property
    def message(self) -> Message:
        return self.item.event

    @property
    def is_stale(self) -> bool:
        return time.time() - self.message.sent_at > self.gateway.source.current.gateway.stale_after

    @property
    def can_consent(self) -> bool:
        return self.gateway.platforms.limits(self.message.chat).answers_approvals

    def finish(self, db: Db, reply: Reply | str | None = None) -> None:
        if inbox.finish(db, self.item) and reply:
            reply = Reply.plain(reply) if isinstance(reply, str) else reply
            self.gateway.courier.put(db, self.message.chat, reply)

    async def reply(self, reply: Reply | str | None) -> None:
        await self.gateway.store.write(self.finish, reply)

    async def confirm(self, text: str, setting: str = "", detail: str = "") -> bool:
        """Ask the sender, through the broker. A no finishes the message.

        `setting` names the key under `approvals` that turns this question off; Always clears it.
        """
        gateway = self.gateway
        name = f"{self.caller.turn}/confirm/{setting}"
        switched_off = setting and not getattr(gateway.source.current.approvals, setting)
        if switched_off and not gateway.store.peek(requests.for_call, name):
            return True
        if not self.can_consent:
            await self.reply(
                f"{text}\nThat cannot be confirmed by {self.message.chat.platform}, so nothing "
                "was done. Send it again if it was only late, or else use a chat."
            )
            return False
        offered = setting and self.caller.role is Role.OWNER
        always = f"every such question from now on (approvals.{setting})" if offered else ""
        question = Question(
            self.caller, Action(Kind.CONFIRM, "", text, detail=detail), always=always
        )
        gateway.conversations.set_waiting(self.caller.conversation, True)
        try:
            request = await gateway.broker.ask(name, question)
        finally:
            gateway.conversations.set_waiting(self.caller.conversation, False)
        if request.state is State.APPROVED:
            if request.choice is Choice.ALWAYS:
                await self._stop_asking(request, setting)
            request = await gateway.store.write(gateway.broker.claim, request, time.time())
        if request.state is not State.CLAIMED:
            await self.reply(None)
            return False
        return True

    async def _stop_asking(self, request: Request, setting: str) -> None:
        gateway = self.gateway
        try:
            await gateway.set_config(f"approvals.{setting}", False)
        except (GatehouseError, OSError) as error:
            log.error("Always could not be saved, so it counts as Once", error=str(error))
            await gateway.store.write(gateway.broker.narrow, request, "Always could not be saved.")

    async def confirm_if_stale(self) -> bool:
        if not self.is_stale:
            return True
        text = f"You sent this at {clock(self.message.sent_at)}, a while ago. Act on it now?"
        return await self.confirm(text, detail=self.message.text or "(a file)")


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    run: Callable[[Invocation, str], Awaitable[None]]  # Given the text after the name.
    in_turn: bool = False  # Waits behind earlier turns, and may take long. Others must be quick.
    owners_only: bool = False
    platform: str = ""  # If it exists only there.
