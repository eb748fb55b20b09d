"""A shared history takes one turn at a time, in the order in which the messages arrived."""

from core.database import Db
from core.events import Message
from core.people import Role
from core.replies import Reply
from core.store import Store
from gateway.chat import shares
from gateway.chat.conversations import Conversations
from gateway.chat.interruptions import Interruptions
from gateway.chat.invocation import Invocation
from gateway.delivery.inbox import Item
from gateway.delivery.outbox import Outbox

_QUEUED = "Queued behind another turn in this shared conversation."
_LEFT = "This came for a shared conversation that you are no longer in. Send it again."


class Floor:
    def __init__(
        self,
        store: Store,
        outbox: Outbox,
        conversations: Conversations,
        interruptions: Interruptions,
    ) -> None:
        self._store, self._outbox = store, outbox
        self._conversations, self._interruptions = conversations, interruptions

    async def wait(self, item: Item[Message]) -> None:
        store, conversations, member = self._store, self._conversations, item.event.conversation
        ahead = store.peek(shares.ahead_of, item.id, member) if member.shared else None
        if ahead is None:
            return
        if conversations.turns_ahead(ahead) and not (item.recovered or item.wake):
            await store.write(self._outbox.put, member.chat, Reply.plain(_QUEUED))
        conversations.set_waiting(member, True)
        try:
            await conversations.until(lambda: not store.peek(shares.ahead_of, item.id, member))
        finally:
            conversations.set_waiting(member, False)

    async def admits(self, call: Invocation) -> bool:
        """Sharing or the sender's role may have ended meanwhile. A no finishes the message."""
        name, role = call.message.shared, call.caller.role
        if not name or (role is not Role.GUEST and self._store.peek(shares.exists, name)):
            return True

        def refuse(db: Db) -> None:
            if self._interruptions.drop(db, call.item) and not call.item.wake:
                call.put(db, _LEFT)

        await self._store.write(refuse)
        return False
