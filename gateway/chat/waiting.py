"""A message that arrives while something is waiting: it may answer a card, or have to queue."""

from approvals.requests import sql as requests
from core.database import Db
from core.people import Role
from core.store import Store
from gateway.cards import sql as cards
from gateway.cards.answers import Answers, bare_word
from gateway.chat.conversations import Conversations
from gateway.chat.invocation import Invocation

MAX_QUEUED = 50
#: Beyond this many busy conversations, only owners may start another.
MAX_CONVERSATIONS = 10_000


class Waiting:
    def __init__(self, store: Store, answers: Answers, conversations: Conversations) -> None:
        self._store, self._answers, self._conversations = store, answers, conversations

    async def answer_a_card(self, call: Invocation) -> bool:
        """Whether the message was a bare yes or no to a card. If so, it is finished."""
        message = call.message
        choice = bare_word(message.text)
        if choice is None or message.sender.is_bot or message.attachments:
            return False

        def answer(db: Db) -> bool:
            reply = self._answers.word(db, call.item, choice)
            if reply:
                call.finish(db, reply)
            return reply is not None

        return await self._store.write(answer)

    async def find_room(self, call: Invocation) -> bool:
        """Tell the sender what their message waits behind. False if it was turned away."""
        ahead = self._conversations.turns_ahead(call.message.conversation)
        if ahead > MAX_QUEUED:
            await call.reply(
                f"{MAX_QUEUED} messages are queued, so this one was not. Wait, or /stop."
            )
            return False
        crowded = len(self._conversations.busy) > MAX_CONVERSATIONS
        if crowded and not ahead and call.caller.role is not Role.OWNER:
            await call.reply("Too many conversations are busy just now. Send that again later.")
            return False
        if not call.item.recovered and call.limits.notices:
            await self._say_what_is_ahead(call, ahead)
        return True

    async def _say_what_is_ahead(self, call: Invocation, ahead: int) -> None:
        message, peek = call.message, self._store.peek
        behind_a_card = ahead and peek(requests.open_in, message.conversation.key)
        has_a_card = message.is_direct and bool(peek(cards.open_for, message.sender.key))
        if behind_a_card or has_a_card:
            heading = f"That is not an answer{', so it is queued' if ahead else ''}. Still waiting:"
            await self._store.write(
                lambda db: call.put(db, self._answers.listing(db, message, heading))
            )
        elif ahead:
            prefix = call.limits.command_prefix
            await call.post(f"Queued, with {ahead} ahead of it. {prefix}stop cancels everything.")
