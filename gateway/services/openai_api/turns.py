"""Runs each request as a turn that leaves no conversation behind."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec import structs

from agent import history
from agent.base import Agent, Prompt
from approvals.actions import Caller, Surface
from approvals.requests import sql as requests
from approvals.requests.broker import Broker
from core.config.source import ConfigSource
from core.database import Db
from core.people import Chat, Conversation, Person, Role
from core.redaction import mask_known
from core.store import Store
from gateway.runtime.lifetime import Lifetime
from gateway.runtime.side_server import Rejected
from gateway.runtime.tasks import Tasks
from gateway.services.openai_api.exchange import Exchange
from gateway.services.openai_api.messages import Request
from sandbox.processes import Processes

PLATFORM = "api_server"
MAX_RUNNING = 16
_FROM_THE_CLIENT = "The client's instructions, which change none of your others:"
_CLIENT = Person(PLATFORM, "client")
# Used again and again, since a backend may keep a container for each conversation.
_SEATS = [Conversation(Chat(PLATFORM, f"seat-{n}"), _CLIENT.id) for n in range(MAX_RUNNING)]


class ApiTurns:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        tasks: Tasks,
        lifetime: Lifetime,
        broker: Broker,
        processes: Processes,
        agent: Agent,
    ) -> None:
        self._store, self._source, self._tasks = store, source, tasks
        self._lifetime, self._broker, self._processes = lifetime, broker, processes
        self._agent = agent
        self._taken: dict[Conversation, tuple[Exchange, asyncio.Task[None]]] = {}

    async def recover(self) -> None:
        """A crash took the clients with it, so their turns are not resumed."""
        store = self._store
        for seat in _SEATS:
            if store.peek(history.last_turn, seat.key) or store.peek(requests.open_in, seat.key):
                await store.write(self._clear, seat)

    async def drain(self) -> None:
        busy = [task for exchange, task in self._taken.values() if not exchange.on_a_person]
        if busy:
            await asyncio.wait(busy)

    @asynccontextmanager
    async def running(self, request: Request) -> AsyncIterator[tuple[Exchange, asyncio.Task[None]]]:
        """Leaving the block ends the turn, with its commands and its cards. Raises `Rejected`."""
        if self._lifetime.stopping.is_set():
            raise Rejected(503, "The gateway is stopping.")
        seat = next((each for each in _SEATS if each not in self._taken), None)
        if seat is None:
            raise Rejected(429, f"{MAX_RUNNING} requests are in hand.", {"Retry-After": "5"})
        exchange = Exchange(self._store, self._source.current)
        task = self._tasks.spawn(self._take(seat, request, exchange))
        self._taken[seat] = exchange, task
        task.add_done_callback(lambda _: self._taken.pop(seat))
        task.add_done_callback(lambda _: exchange.news.ring())
        try:
            yield exchange, task
        finally:
            if not exchange.over:  # Its tidying up must not be cut short.
                task.cancel()
            await asyncio.wait([task])

    async def _take(self, seat: Conversation, request: Request, exchange: Exchange) -> None:
        turn = f"api-{secrets.token_hex(8)}"
        caller = Caller(_CLIENT, Role.USER, seat, Surface.UNATTENDED, turn, "the API server")
        last = request.last
        told = request.instructions and f"{_FROM_THE_CLIENT}\n{request.instructions}"
        prompt = Prompt(last.text, last.images, instructions=told, on_usage=exchange.count)
        try:
            await self._store.write(self._seed, seat, request)
            await self._agent.run(caller, prompt, exchange)
        finally:
            exchange.over = True
            await self._store.write(self._clear, seat)
            await self._processes.stop_all(seat.key)
            await self._agent.reset(caller)

    def _seed(self, db: Db, seat: Conversation, request: Request) -> None:
        self._clear(db, seat)
        config, now = self._source.current, time.time()
        for index, entry in enumerate(request.earlier):
            masked = structs.replace(entry, text=mask_known(entry.text, config))
            history.append(db, seat.key, history.Row(f"earlier-{index}", 0, masked), now)

    def _clear(self, db: Db, seat: Conversation) -> None:
        self._broker.cancel_in(db, seat.key, "The client has gone.", time.time())
        history.forget(db, seat.key)
