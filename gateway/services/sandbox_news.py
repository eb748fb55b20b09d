"""Telling the owners when the sandbox is missing, lost or back."""

from core.config.source import ConfigSource
from core.database import Db
from core.people import Chat
from core.replies import Reply
from core.store import Store
from gateway.access.owners import owners_to_tell
from gateway.delivery.outbox import Outbox
from sandbox.backends import Backends


class SandboxNews:
    def __init__(
        self, store: Store, source: ConfigSource, outbox: Outbox, backends: Backends
    ) -> None:
        self._store, self._source, self._outbox, self._backends = store, source, outbox, backends
        self._heard: dict[Chat, str] = {}  # By owner, so that one who is paired later hears too.

    async def keep_telling(self) -> None:
        while True:
            look, notice = self._backends.next_look(), self._backends.notice
            if notice or any(self._heard.values()):
                await self._tell(notice)
            await look.wait()

    async def _tell(self, notice: str) -> None:
        owners = self._store.peek(owners_to_tell, self._source.current)
        chats = [Chat.direct(owner.platform, owner.id) for owner in owners]
        if behind := [chat for chat in chats if self._heard.get(chat, "") != notice]:
            text = f"⚠ {notice}" if notice else f"Commands now run in: {self._backends.description}"
            await self._store.write(self._put, behind, Reply.plain(self._source.mask(text)))
        self._heard = dict.fromkeys(chats, notice)

    def _put(self, db: Db, chats: list[Chat], reply: Reply) -> None:
        for chat in chats:
            self._outbox.put(db, chat, reply)
