"""Between the web tools and the URL guard: findings before the gate, audit rows after it."""

import re
import time
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from agent.models.base import ToolSpec
from agent.tools.base import ToolContext
from approvals.actions import Action, Finding
from approvals.connections import ConnectionPolicy, Origin
from approvals.requests import audit
from approvals.requests.refusals import BLOCKED
from core.database import Db
from core.people import Role
from core.store import Store
from sandbox.network.asking_guard import REFUSED, AskingGuard
from sandbox.network.guarded_http import Page, get
from sandbox.network.routes import Routes
from sandbox.network.url_guard import UrlBlocked, UrlGuard

MAX_PART_CHARACTERS = 20_000
_BARE_HOST = re.compile(r"[\w-]++(?:\.[\w-]++)++(?::\d+)?(?:[/?#]|\Z)")


@dataclass(frozen=True)
class Access:
    guard: UrlGuard
    store: Store
    routes: Routes
    connections: ConnectionPolicy

    def guard_for(self, origin: Origin) -> AskingGuard:
        return AskingGuard(self.guard, self.routes, self.connections, origin)

    async def get(self, origin: Origin, url: str, limit: int, *, cut: bool = False) -> Page:
        """Raises `UrlBlocked` or `FetchError`."""
        guard, seconds = self.guard_for(origin), self.guard.settings().web.timeout
        return await get(guard, url, limit, seconds, cut=cut, clock=origin.clock)

    async def findings(self, address: str, context: ToolContext) -> tuple[Finding, ...]:
        """For the gate. The connection itself is judged again."""
        try:
            url = await self.guard.check(address)
            # A look-up already tells a name server something, so it may have to wait for a yes.
            gated = self.guard.settings().terminal.network == "ask"
            if context.caller.role is not Role.GUEST and not gated:
                await self.guard.addresses(url.raw_host or "")
        except UrlBlocked as blocked:
            return (blocked.finding,)
        return ()

    async def refused(self, action: Action, finding: Finding, context: ToolContext) -> str:
        """Log what was stopped after the gate, such as a redirect. Returns the model's notice."""

        def record(db: Db) -> None:
            stopped = structs.replace(action, findings=(finding,))
            config, caller = context.config, context.caller
            audit.record(db, config, caller, stopped, BLOCKED, time.time(), why=finding.why, step=1)

        if finding.rule != REFUSED:
            await self.store.write(record)
        return f"BLOCKED: {finding.why} [{finding.rule}]"


def with_scheme(address: str) -> str:
    """People write `example.com/page`, and models pass it on."""
    return f"https://{address}" if _BARE_HOST.match(address) else address


def spec(name: str, description: str, *required: str, **types: str | dict[str, Any]) -> ToolSpec:
    properties = {key: {"type": t} if isinstance(t, str) else t for key, t in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return ToolSpec(name, description, schema)


def part(text: str, offset: int, size: int = MAX_PART_CHARACTERS, tool: str = "this") -> str:
    """A piece of a long text, saying how to get the next."""
    end = offset + size
    if offset and offset >= len(text):
        return f"[The text ends at {len(text)} characters.]"
    if end >= len(text):
        return text[offset:]
    return f"{text[offset:end]}\n[{len(text) - end} more characters: call {tool} with offset={end}]"
