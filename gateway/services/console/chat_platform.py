"""The Chat page's platform, which is attached only once somebody has used the console."""

from typing import TYPE_CHECKING

from adapters.console import transcript
from core.store import Store
from gateway.platforms import Platforms

if TYPE_CHECKING:
    from adapters.console.adapter import ConsoleAdapter


class ChatPlatform:
    def __init__(self, store: Store, platforms: Platforms) -> None:
        self._store, self._platforms = store, platforms
        self._adapter: ConsoleAdapter | None = None

    def attach_if_used(self) -> None:
        """A turn from before the restart may have more to say."""
        if self._store.peek(transcript.revision):
            self.adapter()

    def adapter(self) -> "ConsoleAdapter":
        if self._adapter is None:
            from adapters.console.adapter import CHAT, ConsoleAdapter

            self._adapter = ConsoleAdapter(self._store)
            self._platforms.add_local(self._adapter, CHAT.id)
        return self._adapter
