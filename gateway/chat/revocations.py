"""Stops the turns and commands of anyone whose access has ended or shrunk."""

from approvals.actions import Caller, Surface
from approvals.standing import grants
from core.config.source import ConfigSource
from core.database import Db
from core.people import Conversation, Role, outranks
from core.replies import Reply
from core.store import Store
from gateway.access.authorization import authorize
from gateway.chat.conversations import Conversations
from gateway.delivery.outbox import Outbox
from gateway.runtime.tasks import Tasks, for_each, retry_on_store_error


class Revocations:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        tasks: Tasks,
        outbox: Outbox,
        conversations: Conversations,
    ) -> None:
        self._store, self._source, self._tasks = store, source, tasks
        self._outbox, self._conversations = outbox, conversations
        self._being_stopped: set[tuple[Conversation, Role]] = set()

    async def follow(self) -> None:
        await for_each(self._conversations.callers(), self._check)

    async def _check(self, caller: Caller) -> None:
        conversation, key = caller.conversation, (caller.conversation, caller.role)
        if caller.surface is not Surface.CHAT or key in self._being_stopped:
            return
        config = self._source.current
        role = self._store.peek(authorize, config, caller.person, conversation.chat).role
        if outranks(caller.role, role):
            # In a task of its own, so that a fault in one person's stop delays nobody else's.
            name = f"Stopping the work in {conversation.key}"
            stop = self._tasks.keep_running(name, lambda: self._stop(conversation, role))
            self._being_stopped.add(key)
            self._tasks.spawn(stop).add_done_callback(lambda _: self._being_stopped.remove(key))

    async def _stop(self, conversation: Conversation, role: Role | None) -> None:
        dropped = await self._conversations.stop(conversation, "The requester's access changed.")

        def conclude(db: Db) -> None:
            grants.end_session(db, conversation.key)
            if role and dropped:
                text = f"Your access changed, so {dropped} message(s) were dropped."
                self._outbox.put(db, conversation.chat, Reply.plain(text))

        await retry_on_store_error(lambda: self._store.write(conclude))
