"""The URL guard for the web tools, which under `terminal.network: ask` also asks for each host."""

import asyncio
from dataclasses import replace

from yarl import URL

from approvals.connections import Answer, Attempt, ConnectionPolicy, Origin, Reach
from core.hosts import Address
from sandbox.network.routes import Route, Routes, known_addresses
from sandbox.network.url_guard import UNRESOLVED, UrlBlocked, UrlGuard

REFUSED = "network-refused"  # The gate has logged this already.
MAX_ROUTES = 1000


class AskingGuard(UrlGuard):
    """For one fetch, or one conversation's browser."""

    def __init__(
        self, guard: UrlGuard, routes: Routes, policy: ConnectionPolicy, origin: Origin
    ) -> None:
        super().__init__(guard.settings, guard.home)
        self.origin = origin
        self.may_ask = True  # Off while no tool call would hear the answer.
        self._routes, self._policy = routes, policy
        self._passed: dict[tuple[str, int], Route] = {}
        self._addresses: dict[str, tuple[Address, ...]] = {}
        self._asking: set[asyncio.Future[Answer]] = set()

    @property
    def is_on(self) -> bool:
        return self.settings().terminal.network == "ask"

    async def check(self, text: str) -> URL:
        url = await super().check(text)
        if not self.is_on:
            return url
        attempt = self._attempt(url)
        host, port = attempt.host, attempt.port
        needs_a_name_server = not known_addresses(host)
        if needs_a_name_server:
            await self._routes.check(host, port)
            await self._permit(attempt)
        route = await self._routes.find(host, port)
        if not route.addresses:
            raise UrlBlocked(UNRESOLVED, f"{host} could not be looked up")
        for address in route.addresses:
            self._check_address(host, address)
        if route.reach is not Reach.PUBLIC or not needs_a_name_server:
            await self._permit(replace(attempt, reach=route.reach, address=route.inner_address))
        if len(self._passed) >= MAX_ROUTES:
            self._passed, self._addresses = {}, {}
        self._passed[host, port], self._addresses[host] = route, route.addresses
        return url

    async def addresses(self, spelling: str) -> list[Address]:
        """Those that `check` had a yes for. A second look-up could give others."""
        if not self.is_on:
            return await super().addresses(spelling)
        if spelling not in self._addresses:
            raise UrlBlocked("network-host", f"nobody has allowed {spelling}")
        return list(self._addresses[spelling])

    async def holds(self, url: URL) -> bool:
        if not self.is_on:
            return True
        attempt = self._attempt(url)
        if (route := self._passed.get((attempt.host, attempt.port))) is None:
            return False
        try:
            await self._routes.check(route.host, route.port, route.addresses)
        except UrlBlocked:
            return False
        return await self._policy.allows(replace(attempt, reach=route.reach))

    async def report(self, url: URL, sent: int, received: int) -> None:
        if self.is_on:
            await self._policy.finished(self._attempt(url), sent, received)

    async def settle(self) -> bool:
        """Raise no more cards, and wait for the open ones. True if one of them got a yes."""
        self.may_ask, had_a_card = False, self.origin.clock.is_paused
        answers = await asyncio.gather(*self._asking, return_exceptions=True)
        return had_a_card and any(isinstance(each, Answer) and each.allowed for each in answers)

    def _attempt(self, url: URL) -> Attempt:
        return Attempt(self.origin, url.raw_host or "", url.port or 0)

    async def _permit(self, attempt: Attempt) -> None:
        if self.may_ask:
            self._asking.add(asked := asyncio.ensure_future(self._policy.ask(attempt)))
            asked.add_done_callback(self._asking.discard)
            answer = await asked
        else:
            answer = Answer(await self._policy.allows(attempt), "nobody has allowed it")
        if not answer.allowed:
            why = f"the connection to {attempt.target} was refused: {answer.why.rstrip('.')}"
            raise UrlBlocked(REFUSED, why)
