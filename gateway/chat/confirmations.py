"""Asking a message's sender whether they mean it."""

import asyncio
import time
from typing import Any

import structlog

from approvals.actions import Action, Kind
from approvals.requests import sql as requests
from approvals.requests.broker import Broker
from approvals.requests.request import Choice, Question, Request, State
from core.config.source import ConfigSource
from core.errors import GatehouseError
from core.people import Role
from core.store import Store
from core.times import clock
from gateway.chat.conversations import Conversations
from gateway.chat.invocation import Invocation

log = structlog.get_logger()


class Confirmations:
    def __init__(
        self, store: Store, source: ConfigSource, broker: Broker, conversations: Conversations
    ) -> None:
        self._store, self._source, self._broker = store, source, broker
        self._conversations = conversations

    def earlier(self, call: Invocation, setting: str) -> Action | None:
        """The question that this message raised before a restart."""
        request = self._store.peek(requests.for_call, _name(call, setting))
        return request.question.action if request else None

    async def confirm(
        self,
        call: Invocation,
        text: str,
        setting: str = "",
        detail: str = "",
        arguments: dict[str, Any] | None = None,
        *,
        insist: bool = False,
    ) -> bool:
        """Ask the sender, through the broker. A no finishes the message.

        `setting` names the key under `approvals` that turns this question off; Always clears it.
        With `insist`, it is asked even so.
        """
        name = _name(call, setting)
        switched_off = setting and not getattr(self._source.current.approvals, setting)
        if switched_off and not insist and not self._store.peek(requests.for_call, name):
            return True
        if not call.can_consent:
            await call.reply(
                f"{text}\nThat cannot be confirmed by {call.message.chat.platform}, so nothing "
                "was done. Send it again if it was only late, or else use a chat."
            )
            return False
        offered = setting and not insist and call.caller.role is Role.OWNER
        always = f"every such question from now on (approvals.{setting})" if offered else ""
        question = Question(
            call.caller,
            Action(Kind.CONFIRM, "", text, detail=detail, arguments=arguments or {}),
            always=always,
        )
        self._conversations.set_waiting(call.caller.conversation, True)
        try:
            request = await self._broker.ask(name, question)
        finally:
            self._conversations.set_waiting(call.caller.conversation, False)
        if request.state is State.APPROVED:
            if request.choice is Choice.ALWAYS:
                await self._stop_asking(request, setting)
            request = await self._store.write(self._broker.claim, request, time.time())
        if request.state is State.UNDELIVERABLE:  # No card shows the outcome.
            await call.reply(
                f"{text}\nThat question could not reach you, so nothing was done. "
                "Send your message again if you still want it."
            )
        elif request.state is not State.CLAIMED:
            await call.reply(None)
        return request.state is State.CLAIMED

    async def _stop_asking(self, request: Request, setting: str) -> None:
        from core.config.editing import set_value

        try:
            await asyncio.to_thread(set_value, self._source.home, f"approvals.{setting}", False)
        except (GatehouseError, OSError) as error:
            log.error("Always could not be saved, so it counts as Once", error=str(error))
            await self._store.write(self._broker.narrow, request, "Always could not be saved.")

    async def confirm_if_stale(self, call: Invocation) -> bool:
        if not call.is_stale:
            return True
        came = "This news came" if call.item.wake else "You sent this"
        sent = clock(call.message.sent_at, self._source.current.timezone)
        text = f"{came} at {sent}, a while ago. Act on it now?"
        return await self.confirm(call, text, detail=call.message.text or "(a file)")


def _name(call: Invocation, setting: str) -> str:
    return f"{call.caller.turn}/confirm/{setting}"
