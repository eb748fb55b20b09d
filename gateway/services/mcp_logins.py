"""Telling the owners that an MCP server needs a login, once, however often the gateway starts."""

import structlog

from core.config.source import ConfigSource
from core.database import Db
from core.errors import StoreError
from core.store import Store
from gateway.access.owners import OwnerNotices, owners_to_tell
from gateway.delivery import adapter_state

log = structlog.get_logger()
_TOLD = "mcp login"  # Where a platform's name would be. The keys are the servers' names.


def forget(db: Db, server: str) -> None:
    """The next time that this server needs a login is news."""
    adapter_state.remember(db, _TOLD, server, None)


class LoginNotices:
    def __init__(self, store: Store, source: ConfigSource, owners: OwnerNotices) -> None:
        self._store, self._source, self._owners = store, source, owners

    async def tell(self, server: str, text: str) -> None:
        """An empty `text` says that the login works again."""
        try:
            await self._store.write(self._tell, server, text)
        except StoreError as error:  # The server's next attempt comes here again.
            log.error("the owners could not be told of a login", error=str(error))

    def _tell(self, db: Db, server: str, text: str) -> None:
        told = server in adapter_state.recall(db, _TOLD, server)
        if not text:
            forget(db, server)
        elif not told and owners_to_tell(db, self._source.current):
            adapter_state.remember(db, _TOLD, server, "told")
            self._owners.put(db, text)
