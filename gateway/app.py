"""Builds the gateway from its parts, starts it and stops it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import structlog

from adapters.base import SendError
from agent.base import Agent
from agent.builtin import BuiltinAgent
from agent.models.base import ModelError
from agent.models.catalog import Models
from approvals import advice
from approvals.classifier import policy
from approvals.gate import Gate
from approvals.requests.broker import Broker
from approvals.scanners.tirith import Tirith
from core.config.source import ConfigSource
from core.database import Db
from core.events import Press
from core.people import Chat
from core.redaction import mask
from core.replies import Reply
from core.store import Store
from gateway import features
from gateway.access import authorization
from gateway.access.strangers import Strangers
from gateway.cards.answers import Answers
from gateway.cards.audience import MAX_COPIES
from gateway.cards.publisher import CardPublisher
from gateway.changes import Changes
from gateway.chat.conversations import Conversations
from gateway.chat.intake import Intake
from gateway.chat.router import Router
from gateway.chat.slash.table import Slash
from gateway.delivery.sender import Sender
from gateway.platforms import Platforms
from gateway.runtime.http import Http
from gateway.runtime.tasks import Tasks, keep_running
from sandbox.backends import Backends
from sandbox.processes import Processes

log = structlog.get_logger()


class Gateway:
    """The daemon serves the configured platforms. `gatehouse chat` runs one that serves none."""

    def __init__(self, source: ConfigSource, *, daemon: bool) -> None:
        self.source, self.daemon = source, daemon
        self.started_at = time.time()
        self.tasks = Tasks()
        self.store = Store(source.home)
        self.platforms = Platforms(self)
        self.courier = Sender(self.store, self.tasks, self.platforms.adapter_for)
        self.copies = CardPublisher(self)
        self.courier.on_failure.append(self.copies.on_failure)
        self.broker = Broker(self.store, source, self.copies)
        self.gate = Gate(self.store, source, self.broker, Tirith(source.home))
        self.backends = Backends(source)
        self.processes = Processes(self.backends)
        self.models = Models()
        self.builtin = BuiltinAgent(self.store, source, self.gate, self.backends, self.models)
        self.agent: Agent = self.builtin
        self.answers = Answers(self)
        self.strangers = Strangers(self)
        self.slash = Slash()
        self.router = Router(self)
        self.conversations = Conversations(self)
        self.intake = Intake(self)
        self.changes = Changes(self)
        self.http = Http(source)
        #: Shows a line to whoever is at the terminal.
        self.announce: Callable[[str], None] = lambda line: None
        #: Lines for the terminal alone, shown once it has started. They are never logged.
        self.banner: list[str] = []
        #: Each is awaited once everything else is running, so it must be quick.
        self.on_started: list[Callable[[], Awaitable[object]]] = []
        #: A feature's last words, run in reverse order once nothing is running any more.
        self.cleanup = AsyncExitStack()
        #: Each waits for a feature's own work in hand, during a stop.
        self.drains: list[Callable[[], Awaitable[object]]] = [self.conversations.drain]
        self.stopping = asyncio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Attach any in-process adapter first. Raises `GatehouseError` if it cannot start."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.store.close)
            for part in (self.models, self.platforms, self.backends, self.processes):
                stack.push_async_callback(part.close)
            await stack.enter_async_context(self.cleanup)
            stack.push_async_callback(self.tasks.close)
            await self._start()
            yield
            await self._drain()

    def stop(self) -> None:
        self.stopping.set()

    def toast(self, press: Press, text: str) -> None:
        """Tell the presser, without waiting. A failure loses nothing: the card says it too."""
        self.tasks.spawn(self._toast(press, text))

    def tell_owners(self, db: Db, reply: Reply) -> None:
        for owner in authorization.owners(db, self.source.current)[:MAX_COPIES]:
            self.courier.put(db, Chat.direct(owner.platform, owner.id), reply)

    async def set_config(self, key: str, value: object) -> None:
        from core.config.editing import set_value

        await asyncio.to_thread(set_value, self.source.home, key, value)

    def mask(self, text: str) -> str:
        return mask(text, self.source.current)

    def model_name(self, chosen: str = "") -> str:
        if self.agent is not self.builtin:
            return "the ACP agent's own"
        try:
            model = self.models.main(self.source.current, chosen)
        except ModelError as error:
            return f"unusable: {error}"
        return model.name if model else "none"

    def warnings(self) -> list[str]:
        """What the operator should know about the settings."""
        config = self.source.current
        serving = self.daemon and config.enabled_platforms()
        access = self.store.peek(authorization.warnings, config) if serving else []
        return [*config.warnings, *access, *advice.warnings(config), *self.backends.warnings]

    def problems(self) -> list[str]:
        """What is degraded just now."""
        found = list(self.backends.warnings)
        if self.source.problem:
            found.append(f"Degraded: the last good settings are in force. {self.source.problem}")
        if self.gate.judge_fault:
            found.append(f"Smart mode is asking people instead: {self.gate.judge_fault}")
        if (tirith := self.gate.tirith.status(self.source.current)).state != "ok":
            found.append(f"tirith: {tirith.detail.rstrip('.')}. {tirith.fix}")
        return found

    async def _start(self) -> None:
        self.source.require(policy.check)
        await self.backends.start()
        if self.daemon:
            await self.platforms.follow_config()
        await features.install(self)
        if self.daemon:
            await self.cleanup.enter_async_context(self.http.serving())
        for line in dict.fromkeys([*self.warnings(), *self.problems()]):
            if line not in self.source.current.warnings:  # Those are logged as they are read.
                log.warning(line)
        await self.changes.start()
        await self.conversations.recover()
        self.courier.resume()
        self.tasks.spawn(keep_running(self.broker.keep_time))
        self.platforms.start_receiving()
        self.tasks.spawn(self.models.preload(self.source.current))
        for callback in self.on_started:
            await callback()
        log.info("started", platforms=list(self.platforms.links), runs_in=self.backends.description)

    async def _drain(self) -> None:
        """Open cards stay open, and whatever is cut off carries on at the next start."""
        self.stop()
        await self.platforms.stop_receiving()
        try:
            async with asyncio.timeout(self.source.current.gateway.drain_seconds):
                await asyncio.gather(*(drain() for drain in self.drains))
                await self.courier.flushed()
        except TimeoutError:
            log.warning("stopping with work in hand, which the next start takes up")
        await self.tasks.close()
        await self.store.write(self.conversations.note_clean_stop)
        log.info("stopped")

    async def _toast(self, press: Press, text: str) -> None:
        try:
            if adapter := self.platforms.adapter_for(press.chat):
                await adapter.answer(press, self.mask(text))
        except SendError as error:
            log.info("a press was not acknowledged", chat=press.chat.key, error=str(error))
