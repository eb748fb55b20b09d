"""One connection out of the sandbox, from the question to the report."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import h11
import structlog

from approvals.connections import Answer, Attempt, ConnectionPolicy, Reach
from core.config.schema import Config
from sandbox.network import secrets
from sandbox.network.carrying import Opening, carry
from sandbox.network.http_relay import Declined
from sandbox.network.routes import Route, Routes, known_addresses
from sandbox.network.secret_editor import SecretEditor
from sandbox.network.streams import FAULTS, Wire
from sandbox.network.upstream import Unreachable, Upstream
from sandbox.network.url_guard import UrlBlocked
from sandbox.network.visit import Visit

log = structlog.get_logger()
_UNKNOWN_SENDER = "several commands were running, and it could not be told whose this was"


class _Ended(Exception):
    """The model has been told why."""


@dataclass(eq=False)
class _Connection:
    client: Wire
    visit: Visit
    others: Sequence[Visit]  # Those that may have made it instead, where that is not known.
    attempt: Attempt
    task: asyncio.Task[None]
    allowed: list[Attempt] = field(default_factory=list)  # Each yes that it rests on.
    route: Route | None = None

    def tell(self, what: str, why: str) -> bool:
        return self.visit.note(
            f"The connection to {self.attempt.target} {what}: {why.rstrip('.')}."
        )


class Proxy:
    def __init__(
        self,
        settings: Callable[[], Config],
        policy: ConnectionPolicy,
        routes: Routes,
        certify: Callable[[str], Awaitable[ssl.SSLContext]],
    ) -> None:
        self._settings, self._policy = settings, policy
        self._routes, self._certify = routes, certify
        self._open: set[_Connection] = set()

    async def serve(self, client: Wire, visits: Sequence[Visit], host: str, port: int) -> None:
        """`visits` are the commands that may have made it, the likeliest first."""
        task = asyncio.current_task()
        assert task
        visit, *others = visits
        connection = _Connection(client, visit, others, Attempt(visit.origin, host, port), task)
        visit.adopt(task)
        self._open.add(connection)
        upstream, whole = None, False
        try:
            with visit.deciding():
                route = await self._admit(connection)
            upstream = Upstream(route, self._settings().env)
            await upstream.open()
            await carry(client, upstream, route, self._opening(connection))
            whole = True
        except UrlBlocked as blocked:
            await self._blocked(connection, blocked)
        except Unreachable as error:
            connection.tell("was allowed, but failed", str(error))
        except (*FAULTS, h11.ProtocolError, _Ended) as error:
            log.debug("a connection ended", host=host, error=type(error).__name__)
        finally:
            self._open.discard(connection)
            client.close(reset=not whole)
            if upstream:
                upstream.close(reset=not whole)
                report = self._policy.finished(connection.attempt, *upstream.bytes_each_way)
                await _uninterrupted(report)

    async def settle(self, visit: Visit) -> None:
        """Its command has ended by itself. Wait for its cards."""
        await visit.decided()
        if visit.missed:
            self._policy.expect_again(visit.origin, visit.missed)

    async def recheck(self) -> None:
        """End every open connection that would not be allowed now."""
        verdicts: dict[object, bool] = {}
        for connection in [each for each in self._open if each.route]:
            grounds = (*connection.allowed, *connection.others, connection.route)
            if grounds not in verdicts:
                verdicts[grounds] = await self._holds(connection)
            if not verdicts[grounds] and connection in self._open:
                connection.tell("was ended", "that host is no longer allowed")
                connection.task.cancel()

    async def _holds(self, connection: _Connection) -> bool:
        route = connection.route
        assert route
        try:
            await self._routes.check(route.host, route.port, route.addresses)
            return all([await self._all_may(connection, each) for each in connection.allowed])
        except UrlBlocked:
            return False
        except Exception:
            log.exception("a connection could not be checked again, so it is ended")
            return False

    async def _admit(self, connection: _Connection) -> Route:
        host, port = connection.attempt.host, connection.attempt.port
        if not known_addresses(host):
            await self._routes.check(host, port)
            await self._permit(connection)
        route = await self._routes.find(host, port)
        if route.reach is not Reach.PUBLIC or not connection.allowed:
            address = route.inner_address
            connection.attempt = replace(connection.attempt, reach=route.reach, address=address)
            await self._permit(connection)
        connection.route = route
        return route

    async def _permit(self, connection: _Connection) -> None:
        answer = await self._ask(connection, connection.attempt)
        if not answer.allowed:
            connection.tell("was refused", answer.why or "nobody allowed it")
            raise _Ended
        connection.allowed.append(connection.attempt)

    async def _permit_request(
        self, connection: _Connection, names: tuple[str, ...], method: str, path: str
    ) -> None:
        attempt = replace(connection.attempt, secrets=names, method=method, path=path)
        with connection.visit.deciding():
            answer = await self._ask(connection, attempt)
        if not answer.allowed:
            why = answer.why or "nobody allowed it"
            what = f"A {method} to {attempt.target} with {', '.join(names)}"
            connection.visit.note(f"{what} was refused: {why.rstrip('.')}.")
            raise Declined(why)

    async def _ask(self, connection: _Connection, attempt: Attempt) -> Answer:
        try:
            if connection.others or connection.visit.has_ended:  # There is no one to ask for.
                return Answer(await self._all_may(connection, attempt), _UNKNOWN_SENDER)
            answer = await self._policy.ask(replace(attempt, origin=connection.visit.origin))
        except Exception:
            log.exception("a connection could not be judged", host=attempt.host)
            return Answer(False, "the gateway could not judge it, and its log says why")
        # What it had sent is dropped, or running it again would send that twice.
        if answer.allowed and answer.waited and connection.client.has_hung_up:
            connection.visit.gave_up(attempt)
            raise _Ended
        if answer.allowed:
            connection.visit.went_ahead(attempt)
        return answer

    async def _all_may(self, connection: _Connection, attempt: Attempt) -> bool:
        for visit in (connection.visit, *connection.others):
            if not await self._policy.allows(replace(attempt, origin=visit.origin)):
                return False
        return True

    def _opening(self, connection: _Connection) -> Opening | None:
        attempt = connection.attempt

        def values() -> dict[str, str]:
            caller = attempt.origin.caller
            return secrets.for_host(self._settings(), caller, attempt.host, attempt.port)

        if connection.others or not values():
            return None
        editor = SecretEditor(values, partial(self._permit_request, connection))
        return Opening(partial(self._certify, attempt.host), editor)

    async def _blocked(self, connection: _Connection, blocked: UrlBlocked) -> None:
        if connection.tell("was cut" if connection.route else "was refused", str(blocked)):
            await self._policy.blocked(connection.attempt, blocked.finding)


async def _uninterrupted(report: Awaitable[None]) -> None:
    """A command that ends just then must not cost the audit log its row."""
    task = asyncio.ensure_future(report)
    while not task.done():
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            continue
