"""A connection that is only asked about, for `check`, the console and the approval API."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice

from msgspec import structs

from approvals.actions import Action, Finding, Kind
from approvals.classifier.hosts import action_of
from approvals.connections import Attempt, Origin, Reach
from approvals.explanation import OWNER
from core import host_patterns
from core.config.schema import Config
from core.errors import GatehouseError
from core.home import Home
from sandbox.network.ports import Ports
from sandbox.network.routes import Routes, known_addresses
from sandbox.network.url_guard import UrlBlocked

MAX_TARGETS = 20
_URL = re.compile(r"http(s?)://(?:[^\s/@]{1,500}@)?([\w.-]{1,253}+)(:[0-9]+)?(?![^/?#\s'\";|&)])")


def targets(command: str) -> Iterator[str]:
    """Of the web addresses that it spells out. Others show only when it runs."""
    for url in islice(_URL.finditer(command), MAX_TARGETS):
        with suppress(ValueError):
            port = url[3] or (":443" if url[1] else ":80")
            yield host_patterns.with_port(*host_patterns.one_host(url[2] + port))


def foresee(target: str, config: Config, home: Home, tool: str = "terminal") -> Action:
    """What the gate would judge. No name is looked up. Blocks. Raises `GatehouseError`."""
    try:
        host, port = host_patterns.one_host(target)
    except ValueError:
        problem = f"{target[:80]!r} is not one host. Write it like example.com or example.com:22."
        raise GatehouseError(problem) from None
    with closing(Routes(lambda: config, home.path, Ports(home))) as routes:
        reach, blocks = asyncio.run(_route(routes, host, port))
    origin = Origin(Action(Kind.COMMAND, tool, ""), OWNER)
    action = action_of([Attempt(origin, host, port, reach)], "")
    return structs.replace(action, findings=blocks or action.findings)


async def _route(routes: Routes, host: str, port: int) -> tuple[Reach, tuple[Finding, ...]]:
    try:
        if known_addresses(host):
            return (await routes.find(host, port)).reach, ()
        await routes.check(host, port)
    except UrlBlocked as blocked:
        return Reach.PUBLIC, (blocked.finding,)
    return Reach.PUBLIC, ()
