"""Telling the owners something, in their direct messages."""

from core.config.schema import Config
from core.config.source import ConfigSource
from core.database import Db
from core.people import Chat, Person
from core.replies import Reply
from core.store import Store
from gateway.access import authorization
from gateway.delivery.outbox import Outbox

#: A card or notice for "the owners" goes to at most this many.
MAX_OWNERS_TOLD = 10


def owners_to_tell(db: Db, config: Config) -> list[Person]:
    return authorization.owners(db, config)[:MAX_OWNERS_TOLD]


class OwnerNotices:
    def __init__(self, store: Store, source: ConfigSource, outbox: Outbox) -> None:
        self._store, self._source, self._outbox = store, source, outbox

    def put(self, db: Db, text: str) -> None:
        """From inside `Store.write`. Secrets in `text` are masked."""
        reply = Reply.plain(self._source.mask(text))
        for owner in owners_to_tell(db, self._source.current):
            self._outbox.put(db, Chat.direct(owner.platform, owner.id), reply)

    async def post(self, text: str) -> None:
        """As `put`, in a transaction of its own."""
        await self._store.write(self.put, text)
