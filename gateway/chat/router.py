"""Decides what an admitted event is: an answer, a command, or a turn for the agent."""

from dataclasses import replace
from typing import Any, cast

from core.errors import GatehouseError
from core.events import Event, Message, Press
from gateway.chat.advisory_notices import AdvisoryNotices
from gateway.chat.buttons import Buttons
from gateway.chat.conversations import Conversations
from gateway.chat.floor import Floor
from gateway.chat.invocation import Invocations
from gateway.chat.reading import nothing_to_read
from gateway.chat.slash import queue
from gateway.chat.slash.table import CommandTable
from gateway.chat.turns import Turns
from gateway.chat.waiting import Waiting
from gateway.delivery.inbox import Item

MAX_MESSAGE = 100_000
#: A message that was in hand at more than this many crashes in a row is set aside.
MAX_CRASHES = 3
_SET_ASIDE = (
    "The gateway kept going down while handling your message, so I have set it aside. "
    "Nothing was run twice. Send it again if you still want it."
)


class Router:
    def __init__(
        self,
        conversations: Conversations,
        invocations: Invocations,
        buttons: Buttons,
        commands: CommandTable,
        waiting: Waiting,
        turns: Turns,
        advisories: AdvisoryNotices,
        floor: Floor,
    ) -> None:
        self._conversations, self._invocations, self._buttons = conversations, invocations, buttons
        self._commands, self._waiting, self._turns = commands, waiting, turns
        self._advisories, self._floor = advisories, floor

    def dispatch(self, item: Item[Event]) -> None:
        """Takes each event that the inbox has committed."""
        if isinstance(item.event, Message) and self._commands.is_command(item.event):
            item = queue.held(cast(Item[Message], item)) or replace(item, is_command=True)
        self._conversations.queue_arrival(item, self._route)

    async def _route(self, item: Item[Any]) -> None:
        """Runs at once, even while the event's conversation is busy."""
        if item.crashes >= MAX_CRASHES:
            raise GatehouseError(_SET_ASIDE)
        event, caller = item.event, await self._invocations.authorize(item)
        if caller is None:
            return
        if isinstance(event, Press):
            await self._buttons.press(item, caller.role)
            return
        if item.wake:
            self._conversations.queue_turn(item, self._take_turn)
            return
        call = self._invocations.make(item, caller)
        await self._advisories.tell(caller)
        if len(event.text) + len(event.quoted) > MAX_MESSAGE:
            await call.reply(f"That is over {MAX_MESSAGE:,} characters. Send it as a file.")
            return
        if event.is_unreadable:
            await call.reply(nothing_to_read(call))
            return
        if not item.held:
            if await self._commands.run_at_once(call) or await self._waiting.answer_a_card(call):
                return
            if card := self._waiting.card_in_question(call):
                call = replace(call, item=replace(item, about_card=card))
        if await self._waiting.find_room(call):
            offer = call if self._waiting.may_steer(call) else None
            self._conversations.queue_turn(call.item, self._take_turn, offer)

    async def _take_turn(self, item: Item[Message]) -> None:
        """Runs when everything before it in its conversation is done."""
        await self._floor.wait(item)
        if caller := await self._invocations.authorize(item):
            self._conversations.busy[caller.conversation].caller = caller
            call = self._invocations.make(item, caller)
            if not await self._floor.admits(call):
                return
            if item.held or not await self._commands.run_in_turn(call):
                await self._turns.converse(call)
