"""Takes up the events that were acknowledged before a restart, and never finished."""

from approvals.requests import sql as requests
from core.database import Db
from core.events import Event
from core.store import Store
from gateway.chat.conversations import Conversations
from gateway.chat.interruptions import Interruptions
from gateway.chat.wakes import Wakes
from gateway.delivery import inbox
from gateway.delivery.inbox import Inbox, Item


class Recovery:
    def __init__(
        self,
        store: Store,
        inbox: Inbox,
        conversations: Conversations,
        interruptions: Interruptions,
        wakes: Wakes,
    ) -> None:
        self._store, self._inbox, self._conversations = store, inbox, conversations
        self._interruptions, self._wakes = interruptions, wakes

    async def recover(self) -> None:
        """At the start, for the platforms that this process serves."""
        await self._take_up(await self._store.write(self._count_crash))

    async def adopt(self, platform: str) -> None:
        """For a platform that has been switched on since."""
        await self._inbox.arrivals.join()
        await self._take_up(
            [
                item
                for item in self._store.peek(self._inbox.own_unfinished)
                if item.event.chat.platform == platform
                and item.event.conversation not in self._conversations.busy
            ]
        )

    def note_clean_stop(self, db: Db) -> None:
        for item in self._inbox.own_unfinished(db):
            inbox.set_crashes(db, item, -1)  # The next start counts one.

    async def _take_up(self, items: list[Item[Event]]) -> None:
        def end_progress(db: Db) -> None:
            for item in items:
                text = "The gateway restarted during this turn."
                self._interruptions.end_progress(db, item, text)

        if items:
            await self._store.write(end_progress)
        for item in items:
            self._inbox.submit(item)
        await self._store.write(self._wakes.tell_of_the_cut_off)  # Behind the turns that it cut.

    def _count_crash(self, db: Db) -> list[Item[Event]]:
        items, seen = self._inbox.own_unfinished(db), set()
        for item in items:
            conversation = item.event.conversation
            # Only a conversation's first was in hand, and one that waits on a card was idle.
            if conversation.history_key not in seen and not requests.open_in(db, conversation.key):
                inbox.set_crashes(db, item, item.crashes + 1)
            seen.add(conversation.history_key)
        return items
