"""Which adapter serves a chat in this process, and how its platform is doing."""

from collections import deque
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Literal

from adapters.base import Adapter, Limits
from core.people import Chat
from gateway.delivery.send_record import SendRecord


@dataclass
class PlatformStatus:
    state: Literal["connecting", "connected", "retrying", "failed", "ended"] = "connecting"
    last_alive: float | None = None
    problem: str = ""
    #: When each recent problem was last reported. It outlasts a reconnect, so that flapping shows.
    troubles: dict[str, float] = field(default_factory=dict)
    #: When its latest connections were lost to an error.
    drops: deque[float] = field(default_factory=lambda: deque(maxlen=10))
    sends: SendRecord = field(default_factory=SendRecord)


class AdapterRegistry:
    def __init__(self) -> None:
        self._adapters: dict[str, tuple[Adapter, str]] = {}
        #: Of the platforms that the settings name, so not of the terminal or the console.
        self.statuses: dict[str, PlatformStatus] = {}

    def add(self, name: str, adapter: Adapter, status: PlatformStatus) -> None:
        self._adapters[name], self.statuses[name] = (adapter, ""), status

    def add_local(self, adapter: Adapter, chat_id: str) -> None:
        """For this one chat: other processes serve the platform's others."""
        self._adapters[adapter.name] = adapter, chat_id

    def remove(self, name: str) -> None:
        del self._adapters[name], self.statuses[name]

    def adapter_for(self, chat: Chat) -> Adapter | None:
        adapter, only_chat = self._adapters.get(chat.platform, (None, ""))
        return adapter if only_chat in ("", chat.id) else None

    def sending(self, chat: Chat, *, upload: bool = False) -> AbstractContextManager[None]:
        """Put this around each attempt to send or edit, so that health knows how they go."""
        status = self.statuses.get(chat.platform)
        return status.sends.attempt(chat, upload=upload) if status else nullcontext()

    def limits(self, chat: Chat) -> Limits:
        """A platform that this process does not serve may be the daemon's."""
        if adapter := self.adapter_for(chat):
            return adapter.limits
        return Limits(0, answers_approvals=chat.platform != "email")

    def prefix(self, chat: Chat) -> str:
        """What people type there before a command's name."""
        return self.limits(chat).command_prefix
