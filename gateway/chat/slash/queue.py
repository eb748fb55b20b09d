"""`/queue TEXT`: a message that waits for a turn of its own."""

from dataclasses import replace

from msgspec import structs

from core.events import Message
from gateway.chat.invocation import Invocation
from gateway.chat.slash.base import Command
from gateway.chat.slash.parsing import parse_command
from gateway.delivery.inbox import Item


def held(item: Item[Message]) -> Item[Message] | None:
    """The message that a `/queue` holds. That is then never a command, or an answer to a card."""
    message = item.event
    name, text = parse_command(message, ("queue",)) or ("", "")
    if name != "queue" or message.sender.is_bot or not (text or message.attachments):
        return None
    return replace(item, event=structs.replace(message, text=text), held=True)


async def _explain(call: Invocation, _: str) -> None:
    await call.reply(f"Nothing was queued. Write: {call.limits.command_prefix}queue TEXT")


QUEUE = Command("queue", "hold a message until the running turn has ended", _explain)
