"""Hands a button press to whoever made the button."""

from collections.abc import Callable, Mapping

from core.database import Db
from core.events import Press
from core.people import Role
from core.store import Store
from gateway.delivery import inbox
from gateway.delivery.inbox import Item
from gateway.delivery.sender import Sender

#: It runs in the transaction that finishes the press, and returns what to tell the presser.
OnPress = Callable[[Db, Press, Role], str]


class Buttons:
    """`handlers` go by what a button's data holds before its first colon."""

    def __init__(self, store: Store, sender: Sender, handlers: Mapping[str, OnPress]) -> None:
        self._store, self._sender, self._handlers = store, sender, handlers

    async def press(self, item: Item[Press], role: Role) -> None:
        self._sender.toast(item.event, await self._store.write(self._press, item, role))

    def _press(self, db: Db, item: Item[Press], role: Role) -> str:
        inbox.finish(db, item)
        handler = self._handlers.get(item.event.data.partition(":")[0])
        return handler(db, item.event, role) if handler else "That button is not known here."
