"""Keeps each platform's adapter running, and knows how it is really doing."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial

import structlog

from adapters.base import Adapter, Fatal
from core import descriptors
from core.config.platforms import PlatformSettings
from core.config.schema import Config
from core.config.source import ConfigSource
from core.errors import ConfigError
from core.events import Event
from core.heap import import_lasting
from core.pacing import pauses
from core.people import Conversation, Person
from core.store import Store
from core.wakeup import Wakeup
from gateway.chat.conversations import Conversations
from gateway.chat.intake import Intake
from gateway.delivery import adapter_state
from gateway.delivery.registry import AdapterRegistry, PlatformStatus
from gateway.runtime.tasks import Tasks, cancel, for_each

log = structlog.get_logger()
ENTRY_POINTS = "gatehouse.adapters"
#: An adapter that reports no good round trip for this long is started again.
SILENCE_SECONDS = 150
_FIRST_PAUSE, _LONGEST_PAUSE, _FATAL_PAUSE = 0.25, 20, 600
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
    found: Callable[[PlatformSettings], Adapter] = getattr(import_lasting(module), attribute)
    return found


def check_platforms(config: Config) -> None:
    """Raises `ConfigError` for an enabled platform whose settings cannot work."""
    for name in config.enabled_platforms():
        if fault := config.platform(name).fault:
            raise ConfigError(f"platforms.{name}: {fault}.")


class AdapterRunner:
    """One adapter's `Sink` and its supervisor."""

    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        intake: Intake,
        conversations: Conversations,
        announce: Callable[[str], None],
        adapter: Adapter,
        settings: PlatformSettings | None,
    ) -> None:
        """`settings` is None for an adapter that lives in this process."""
        self._store, self._source, self._intake = store, source, intake
        self._conversations, self._announce = conversations, announce
        self.adapter, self.settings, self.status = adapter, settings, PlatformStatus()
        self.task: asyncio.Task[None] | None = None
        self.retry_now = Wakeup()
        self._watchdog: asyncio.Timeout | None = None

    async def receive(self, events: Sequence[Event]) -> None:
        await self._intake.receive(events)

    def admits(self, sender: Person) -> bool:
        return self._intake.admits(sender)

    async def settled(self, conversation: Conversation) -> None:
        await self._conversations.settled(conversation)

    async def recall(self, prefix: str) -> dict[str, str]:
        return await self._store.scan(adapter_state.recall, self.adapter.name, prefix)

    async def remember(self, key: str, value: str | None) -> None:
        await self._store.write(adapter_state.remember, self.adapter.name, key, value)

    def alive(self) -> None:
        if self.status.state != "connected":
            log.info("platform connected", platform=self.adapter.name)
            self.status.state, self.status.problem = "connected", ""
        self.status.last_alive = time.time()
        if self._watchdog and not self._watchdog.expired():
            self._watchdog.reschedule(asyncio.get_running_loop().time() + SILENCE_SECONDS)

    def warn(self, problem: str) -> None:
        problem = self._source.mask(problem)
        if problem != self.status.problem:
            log.warning("platform problem", platform=self.adapter.name, problem=problem)
            self._announce(f"{self.adapter.name}: {problem}")
        self.status.problem = problem
        latest = [*self.status.troubles.items()][-2:]
        self.status.troubles = dict(latest) | {problem: time.time()}

    def interrupted(self, problem: str) -> None:
        self.status.state = "retrying"
        self.warn(problem)

    async def supervise(self) -> None:
        pause = pauses(_FIRST_PAUSE, _LONGEST_PAUSE)
        while True:
            began = time.time()
            try:
                await self._run()
                if self.settings is None:
                    self.status.state = "ended"
                    return
                self.status.state = "retrying"
            except Fatal as error:
                self.status.state = "failed"
                self.warn(str(error))
            except Exception as error:
                if self.status.state == "connected":
                    self.status.drops.append(time.time())
                self.status.state = "retrying"
                why = descriptors.shortage(error) or str(error)
                self.warn(why or f"no answer for {SILENCE_SECONDS} s")
            if time.time() - began > _LONGEST_PAUSE:
                pause = pauses(_FIRST_PAUSE, _LONGEST_PAUSE)
            failed = self.status.state == "failed"
            await self.retry_now.sleep(_FATAL_PAUSE if failed else next(pause))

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
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        tasks: Tasks,
        adapters: AdapterRegistry,
        intake: Intake,
        conversations: Conversations,
        announce: Callable[[str], None],
    ) -> None:
        self._source, self._tasks, self._adapters = source, tasks, adapters
        self._runner_for = partial(AdapterRunner, store, source, intake, conversations, announce)
        self.runners: dict[str, AdapterRunner] = {}
        self._receiving = False

    def add_local(self, adapter: Adapter, chat_id: str) -> AdapterRunner:
        """Attach an adapter that lives in this process, such as the terminal."""
        self.runners[adapter.name] = self._runner_for(adapter, None)
        self._adapters.add_local(adapter, chat_id)
        self.start(adapter.name)
        return self.runners[adapter.name]

    async def follow_config(self) -> None:
        """Build an adapter for each enabled platform; again if its connection settings changed.

        Raises `ConfigError` for settings that cannot work. Their platform stays as it was, and
        the others are seen to all the same.
        """
        config = self._source.current
        names = dict.fromkeys((*self._adapters.statuses, *config.enabled_platforms()))
        await for_each(names, partial(self._follow, config))
        check_platforms(config)

    def not_started(self) -> list[str]:
        return [name for name, runner in self.runners.items() if runner.task is None]

    def start(self, name: str) -> None:
        """Does nothing before `start_receiving`, or after `stop_receiving`."""
        if self._receiving:
            runner = self.runners[name]
            work = self._tasks.keep_running(f"The {name} adapter", runner.supervise)
            runner.task = self._tasks.spawn(work)

    def start_receiving(self) -> None:
        self._receiving = True
        for name in self.not_started():
            self.start(name)

    async def stop_receiving(self) -> None:
        self._receiving = False
        await cancel(*(runner.task for runner in self.runners.values() if runner.task))

    async def close(self) -> None:
        await asyncio.gather(*(runner.adapter.close() for runner in self.runners.values()))

    async def _follow(self, config: Config, name: str) -> None:
        settings = config.platform(name) if name in config.enabled_platforms() else None
        if settings and settings.fault:
            return
        if old := self.runners.get(name):
            if old.settings is None or _connection(old.settings) == _connection(settings):
                return
            del self.runners[name]
            self._adapters.remove(name)
            await cancel(*filter(None, [old.task]))
            await old.adapter.close()
        if settings:
            build = await asyncio.to_thread(adapter_class, name)
            runner = self.runners[name] = self._runner_for(build(settings), settings)
            self._adapters.add(name, runner.adapter, runner.status)


def _connection(settings: PlatformSettings | None) -> list[object]:
    """The settings that an adapter is built from. Who may talk is read afresh for each event."""
    if settings is None:
        return []
    own = set(settings.__struct_fields__) - set(PlatformSettings.__struct_fields__)
    # The last two decide which permissions a platform is asked for.
    shared = ("token", "base_url", "extra", "require_mention", "free_response_channels")
    return [getattr(settings, name) for name in (*shared, *sorted(own))]
