"""Decides what an admitted event is: an answer, a command, or a turn for the agent."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from approvals.actions import Caller, Surface
from approvals.requests import sql as requests
from core.database import Db
from core.events import Message, Press
from core.people import Role
from core.replies import Reply
from gateway.access import strangers
from gateway.access.authorization import _is_user_authorized
from gateway.cards import card_text
from gateway.cards import sql as copies
from gateway.cards.answers import bare_word
from gateway.chat.conversations import MAX_CONVERSATIONS, MAX_QUEUED, ConversationQueue
from gateway.chat.slash.base import Invocation
from gateway.chat.turns import converse
from gateway.delivery import inbox
from gateway.delivery.inbox import Item

if TYPE_CHECKING:
    from gateway.app import Gateway

MAX_MESSAGE = 100_000


class Router:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        #: Each sees every admitted message before it is handled, so it must be quick.
        self.observers: list[Callable[[Invocation], Awaitable[object]]] = []
        #: By what a button's data begins with. Each returns what to tell the presser.
        self.buttons: dict[str, Callable[[Db, Press, Role], str]] = {
            card_text.BUTTON: lambda db, press, _: gateway.answers.press(db, press),
            strangers.BUTTON: gateway.strangers.press,
        }

    async def route(self, item: Item[Any]) -> None:
        """Runs as soon as an event is committed, even while its conversation is busy."""
        gateway, event = self._gateway, item.event
        if item.recovered:
            text = "The gateway restarted during this turn."
            await gateway.store.write(gateway.conversations.end_progress, item, text)
        caller = await self._caller(item)
        if caller is None:
            return
        if isinstance(event, Press):
            gateway.toast(event, await gateway.store.write(self._press, item, caller.role))
            return
        call = Invocation(gateway, item, caller)
        for observe in self.observers:
            await observe(call)
        if len(event.text) + len(event.quoted) > MAX_MESSAGE:
            await call.reply(f"That is over {MAX_MESSAGE:,} characters. Send it as a file.")
        elif not (await gateway.slash.run_at_once(call) or await self._answers_a_card(call)):
            await self._queue(call)

    async def take_turn(self, item: Item[Message]) -> None:
        """Runs when everything before it in its conversation is done."""
        if caller := await self._caller(item):
            self._gateway.conversations.lanes[caller.conversation].caller = caller
            call = Invocation(self._gateway, item, caller)
            if not await self._gateway.slash.run_in_turn(call):
                await converse(call)

    def awaits_user(self, lane: ConversationQueue) -> bool:
        """Whether the lane's own user has a card to answer."""
        if not lane.waiting or not lane.turns.items:
            return False
        return bool(self._gateway.store.peek(copies.open_for, lane.turns.items[0].event.sender.key))

    async def _caller(self, item: Item[Any]) -> Caller | None:
        """Asked again here, since access may have ended while the event waited."""
        gateway, event = self._gateway, item.event
        config = gateway.source.current
        role = gateway.store.peek(_is_user_authorized, config, event.sender, event.chat).role
        if role is None:
            await gateway.store.write(gateway.conversations.cancel_cards, item)
            await gateway.store.write(inbox.finish, item)
            return None
        return Caller(event.sender, role, event.conversation, Surface.CHAT, item.turn)

    def _press(self, db: Db, item: Item[Press], role: Role) -> str:
        inbox.finish(db, item)
        handler = self.buttons.get(item.event.data.partition(":")[0])
        return handler(db, item.event, role) if handler else "That button is not known here."

    async def _answers_a_card(self, call: Invocation) -> bool:
        message = call.message
        choice = bare_word(message.text)
        if choice is None or message.sender.is_bot or message.attachments:
            return False

        def answer(db: Db) -> bool:
            reply = self._gateway.answers.word(db, call.item, choice)
            if reply:
                call.finish(db, reply)
            return reply is not None

        return await self._gateway.store.write(answer)

    async def _queue(self, call: Invocation) -> None:
        gateway, message = self._gateway, call.message
        ahead = gateway.conversations.turns_ahead(message.conversation)
        if ahead > MAX_QUEUED:
            await call.reply(
                f"{MAX_QUEUED} messages are queued, so this one was not. Wait, or /stop."
            )
            return
        crowded = len(gateway.conversations.lanes) > MAX_CONVERSATIONS
        if crowded and not ahead and call.caller.role is not Role.OWNER:
            await call.reply("Too many conversations are busy just now. Send that again later.")
            return
        if not call.item.recovered and gateway.platforms.limits(message.chat).notices:
            waiting = ahead and gateway.store.peek(requests.open_in, message.conversation.key)
            if waiting or self._has_card_here(message):
                await gateway.store.write(self._remind, message, bool(ahead))
            elif ahead:
                prefix = gateway.copies.prefix(message.chat)
                text = f"Queued, with {ahead} ahead of it. {prefix}stop cancels everything."
                await gateway.courier.post(message.chat, Reply.plain(text))
        gateway.conversations.queue_turn(call.item)

    def _has_card_here(self, message: Message) -> bool:
        peek = self._gateway.store.peek
        return message.is_direct and bool(peek(copies.open_for, message.sender.key))

    def _remind(self, db: Db, message: Message, queued: bool) -> None:
        heading = f"That is not an answer{', so it is queued' if queued else ''}. Still waiting:"
        reply = self._gateway.answers.listing(db, message, heading)
        self._gateway.courier.put(db, message.chat, reply)
