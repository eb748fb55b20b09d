"""One attempt at making one message say something."""

from collections.abc import Iterator

import structlog

from adapters.base import Adapter, BadMarkup, Permanent
from core.people import Chat
from core.replies import Block, Reply

log = structlog.get_logger()


def is_edit(adapter: Adapter, message_id: str) -> bool:
    return bool(message_id) and adapter.limits.edit_seconds is not None


async def show(adapter: Adapter, chat: Chat, part: Reply, message_id: str, key: str) -> str:
    """Make one message say `part`, ever more plainly if the platform refuses it."""
    refusal = BadMarkup()
    for form in _plainer(part):
        try:
            if is_edit(adapter, message_id):
                try:
                    await adapter.edit(chat, message_id, form)
                    return message_id
                except Permanent as error:
                    log.info("an edit failed, so it is sent anew", chat=chat.key, error=str(error))
            return await adapter.send(chat, form, key)
        except BadMarkup as error:
            refusal = error
    raise refusal


def _plainer(part: Reply) -> Iterator[Reply]:
    yield part
    blocks = tuple(Block("plain", block.text) for block in part.blocks)
    yield Reply(blocks, part.buttons, part.file)
    if part.buttons:
        yield Reply(blocks, (), part.file)
