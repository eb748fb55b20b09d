"""Keeps each platform's adapter running, and knows how it is really doing."""

import asyncio
import importlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import structlog

from adapters.base import Adapter, Fatal, Limits
from core.config.platforms import PlatformSettings
from core.config.schema import Config
from core.errors import ConfigError
from core.events import Event
from core.pacing import pauses
from core.people import Chat, Conversation, Person
from core.redaction import mask
from core.wakeup import Wakeup
from gateway.access.authorization import authorize
from gateway.delivery import adapter_state
from gateway.runtime.tasks import cancel

if TYPE_CHECKING:
    from gateway.app import Gateway

log = structlog.get_logger()
ENTRY_POINTS = "gatehouse.adapters"
#: An adapter that reports no good round trip for this long is started again.
SILENCE_SECONDS = 150
_FIRST_PAUSE, _LONGEST_PAUSE, _FATAL_PAUSE = 0.25, 30, 600
_BUILT_IN = {
    "telegram": "adapters.telegram:TelegramAdapter",
    "discord": "adapters.discord:DiscordAdapter",
    "slack": "adapters.slack:SlackAdapter",
    "email": "adapters.email:EmailAdapter",
    "whatsapp": "adapters.whatsapp:WhatsappAdapter",
}


def adapter_class(name: str) -> Callable[[PlatformSettings], Adapter]:
    """Raises `ConfigError` for a platform that nothing provides."""
    target = _BUILT_IN.get(name)
    if target is None:
        from importlib.metadata import entry_points

        target = next((each.value for each in entry_points(group=ENTRY_POINTS, name=name)), None)
    if target is None:
        raise ConfigError(
            f"platforms.{name}: no installed package provides this platform. "
            "Correct the name, or install its adapter beside gatehouse."
        )
    module, _, attribute = target.partition(":")
    found: Callable[[PlatformSettings], Adapter] = getattr(
        importlib.import_module(module), attribute
    )
    return found


def check_platforms(config: Config) -> None:
    """Raises `ConfigError` for an enabled platform whose settings cannot work."""
    for name in config.enabled_platforms():
        if fault := config.platform(name).fault:
            raise ConfigError(f"platforms.{name}: {fault}.")


@dataclass
class AdapterRunner:
    """One adapter's `Sink` and its supervisor."""

    gateway: "Gateway"
    adapter: Adapter
    settings: PlatformSettings | None = None  # None for one that lives in this process.
    only_chat: str = ""  # Other processes serve the platform's other chats.
    state: Literal["connecting", "connected", "retrying", "failed", "ended"] = "connecting"
    last_alive: float | None = None
    problem: str = ""
    #: When each recent problem was last reported. It outlasts a reconnect, so that flapping shows.
    troubles: dict[str, float] = field(default_factory=dict)
    task: asyncio.Task[None] | None = None
    retry_now: Wakeup = field(default_factory=Wakeup)
    _watchdog: asyncio.Timeout | None = None

    async def receive(self, events: Sequence[Event]) -> None:
        await self.gateway.intake.receive(events)

    def admits(self, sender: Person) -> bool:
        return bool(self.gateway.store.peek(authorize, self.gateway.source.current, sender))

    async def settled(self, conversation: Conversation) -> None:
        await self.gateway.conversations.settled(conversation)
        await self.gateway.courier.flushed(conversation.chat)

    async def recall(self, prefix: str) -> dict[str, str]:
        return await self.gateway.store.scan(adapter_state.recall, self.adapter.name, prefix)

    async def remember(self, key: str, value: str | None) -> None:
        await self.gateway.store.write(adapter_state.remember, self.adapter.name, key, value)

    def alive(self) -> None:
        if self.state != "connected":
            log.info("platform connected", platform=self.adapter.name)
            self.state, self.problem = "connected", ""
        self.last_alive = time.time()
        if self._watchdog and not self._watchdog.expired():
            self._watchdog.reschedule(asyncio.get_running_loop().time() + SILENCE_SECONDS)

    def warn(self, problem: str) -> None:
        problem = mask(problem, self.gateway.source.current)
        if problem != self.problem:
            log.warning("platform problem", platform=self.adapter.name, problem=problem)
            self.gateway.announce(f"{self.adapter.name}: {problem}")
        self.problem = problem
        self.troubles = dict([*self.troubles.items()][-2:]) | {problem: time.time()}

    async def supervise(self) -> None:
        pause = pauses(_FIRST_PAUSE, _LONGEST_PAUSE)
        while True:
            began = time.time()
            try:
                await self._run()
                if self.settings is None:
                    self.state = "ended"
                    return
                self.state = "retrying"
            except Fatal as error:
                self.state = "failed"
                self.warn(str(error))
            except Exception as error:
                self.state = "retrying"
                self.warn(str(error) or f"no answer for {SILENCE_SECONDS} s")
            if time.time() - began > _LONGEST_PAUSE:
                pause = pauses(_FIRST_PAUSE, _LONGEST_PAUSE)
            await self.retry_now.sleep(_FATAL_PAUSE if self.state == "failed" else next(pause))

    async def _run(self) -> None:
        if self.settings is None:
            self.alive()
            return await self.adapter.run(self)
        try:
            async with asyncio.timeout(SILENCE_SECONDS) as self._watchdog:
                return await self.adapter.run(self)
        finally:
            self._watchdog = None


class Platforms:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self.links: dict[str, AdapterRunner] = {}
        self._receiving = False

    def add(self, adapter: Adapter, *, only_chat: str = "") -> AdapterRunner:
        """Attach an adapter that lives in this process, such as the terminal."""
        link = self.links[adapter.name] = AdapterRunner(self._gateway, adapter, only_chat=only_chat)
        self._start(link)
        return link

    async def follow_config(self) -> None:
        """Build an adapter for each enabled platform; again if its connection settings changed.

        Raises `ConfigError` for settings that cannot work. Their platform stays as it was.
        """
        config = self._gateway.source.current
        wanted = {name: config.platform(name) for name in config.enabled_platforms()}
        faulty = {name for name, settings in wanted.items() if settings.fault}
        for name, link in list(self.links.items()):
            if name in faulty:
                continue
            if link.settings and _connection(link.settings) != _connection(wanted.get(name)):
                del self.links[name]
                await cancel(*filter(None, [link.task]))
                await link.adapter.close()
        for name, settings in wanted.items():
            if name not in self.links and name not in faulty:
                build = await asyncio.to_thread(adapter_class, name)
                self.links[name] = AdapterRunner(self._gateway, build(settings), settings)
                self._start(self.links[name])
        check_platforms(config)

    def adapter_for(self, chat: Chat) -> Adapter | None:
        link = self.links.get(chat.platform)
        return link.adapter if link and link.only_chat in ("", chat.id) else None

    def limits(self, chat: Chat) -> Limits:
        """A platform that this process does not serve may be the daemon's."""
        if adapter := self.adapter_for(chat):
            return adapter.limits
        return Limits(0, answers_approvals=chat.platform != "email")

    def start_receiving(self) -> None:
        self._receiving = True
        for link in self.links.values():
            self._start(link)

    async def stop_receiving(self) -> None:
        self._receiving = False
        await cancel(*(link.task for link in self.links.values() if link.task))

    async def close(self) -> None:
        await asyncio.gather(*(link.adapter.close() for link in self.links.values()))

    def _start(self, link: AdapterRunner) -> None:
        if self._receiving:
            link.task = self._gateway.tasks.spawn(link.supervise())


def _connection(settings: PlatformSettings | None) -> list[object]:
    """The settings that an adapter is built from. Who may talk is read afresh for each event."""
    if settings is None:
        return []
    own = set(settings.__struct_fields__) - set(PlatformSettings.__struct_fields__)
    # The last two decide which permissions a platform is asked for.
    shared = ("token", "base_url", "extra", "require_mention", "free_response_channels")
    return [getattr(settings, name) for name in (*shared, *sorted(own))]
