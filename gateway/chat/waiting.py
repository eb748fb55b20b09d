"""A message that arrives while something is waiting: it may answer a card, steer, or queue."""

from agent import history
from approvals.actions import Kind
from approvals.requests import sql as requests
from approvals.requests.broker import MAX_REASON
from approvals.requests.request import Choice
from core.config.source import ConfigSource
from core.database import Db
from core.events import Message
from core.people import Role
from core.replies import Reply
from core.store import Store
from gateway.cards import card_text
from gateway.cards import sql as cards
from gateway.cards.answers import Answers, bare_word
from gateway.cards.words import is_question, reason_for_no
from gateway.chat.conversations import Conversations
from gateway.chat.invocation import Invocation
from gateway.chat.turns import shell_prompt
from gateway.delivery.inbox import Item

MAX_QUEUED = 50
#: Beyond this many busy conversations, only owners may start another.
MAX_CONVERSATIONS = 10_000


class Waiting:
    def __init__(
        self, store: Store, source: ConfigSource, answers: Answers, conversations: Conversations
    ) -> None:
        self._store, self._source = store, source
        self._answers, self._conversations = answers, conversations

    async def answer_a_card(self, call: Invocation) -> bool:
        """Whether the message was a yes or a no to a card, and is finished."""
        message = call.message
        if message.sender.is_bot:
            return False
        if reason := reason_for_no(message.text):
            running = self._conversations.running(message.conversation)
            return await self._store.write(self._deny, call, running, reason)
        choice = bare_word(message.text)
        if choice is None or message.attachments:
            return False

        def answer(db: Db) -> bool:
            reply = self._answers.word(db, call.item, choice)
            if reply:
                call.finish(db, reply)
            return reply is not None

        return await self._store.write(answer)

    def card_in_question(self, call: Invocation) -> str:
        """What another conversation's open card asks for, if this message asks about it."""
        if not call.message.reply_to or not is_question(call.message.text):
            return ""
        request = self._store.peek(self._answers.replied_to, call.message)
        if request is None or request.question.caller.conversation == call.caller.conversation:
            return ""
        return card_text.excerpt(request, self._source.current)

    def may_steer(self, call: Invocation) -> bool:
        """Whether a turn that is ahead of this message may take it."""
        item, message = call.item, call.message
        if self._source.current.gateway.busy_input != "steer" or not call.limits.notices:
            return False
        from_a_program = message.sender.is_bot or item.repeats or item.wake
        unconfirmed = call.is_stale and not item.recovered
        says_something = (
            message.text.strip() or message.attachments or message.quoted or message.quotes
        )
        # A question about someone else's card is answered without tools, and so by itself.
        apart = item.held or item.about_card or item.is_command or _is_shell(item)
        return bool(says_something) and not (from_a_program or unconfirmed or apart)

    async def find_room(self, call: Invocation) -> bool:
        """Tell the sender what becomes of their message. False if it was turned away."""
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

    def _deny(self, db: Db, call: Invocation, running: Item[Message] | None, reason: str) -> bool:
        """A message whose denial cannot bring the model all of it goes on as any other does."""
        whole = len(reason) <= MAX_REASON and not call.message.attachments
        denied = self._answers.deny_own(db, call.item, running.turn, reason) if running else []
        if running and denied:
            kinds = {each.question.action.kind for each in denied}
            whole &= self._has_our_model(running) and kinds.isdisjoint((Kind.CONFIRM, Kind.CONNECT))
            reply = Reply.plain(card_text.outcome(denied[0]))
        elif answered := self._answers.word(db, call.item, Choice.DENY, reason):
            reply = answered
        else:
            return False
        (call.finish if whole else call.put)(db, reply)
        return whole

    def _has_our_model(self, running: Item[Message]) -> bool:
        """An outside agent hears nothing during its turn, and a typed command has no model."""
        return self._source.current.agent.kind == "builtin" and not _is_shell(running)

    def _will_steer(self, call: Invocation) -> bool:
        running = self._conversations.running(call.message.conversation)
        if running is None or not self.may_steer(call) or not self._has_our_model(running):
            return False
        key = call.caller.conversation.history_key
        return not running.is_command or self._store.peek(history.last_turn, key) == running.turn

    async def _say_what_is_ahead(self, call: Invocation, ahead: int) -> None:
        message, peek = call.message, self._store.peek
        waiting = peek(requests.open_in, message.conversation.key) if ahead else []
        has_a_card = message.is_direct and bool(peek(cards.open_for, message.sender.key))
        confirming = any(each.question.action.kind is Kind.CONFIRM for each in waiting)
        steers = ahead and not confirming and self._will_steer(call)
        if waiting or has_a_card:
            fate = "Taken, but that is not an answer" if steers else "That is not an answer"
            heading = f"{fate}{', so it is queued' if ahead and not steers else ''}. Still waiting:"
            await self._store.write(
                lambda db: call.put(db, self._answers.listing(db, message, heading))
            )
        elif steers:
            await call.post("Taken. I will read it before my next step.")
        elif ahead:
            prefix = call.limits.command_prefix
            await call.post(f"Queued, with {ahead} ahead of it. {prefix}stop cancels everything.")


def _is_shell(item: Item[Message]) -> bool:
    return not item.is_command and shell_prompt(item.event.text, item.turn) is not None
