"""One server's connection, kept by one task, because the SDK must be entered and left in one."""

import asyncio
import math
import re
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import structlog

from agent.mcp.logins import Logins
from agent.mcp.transports import transport
from agent.tools.base import ToolError
from core import controls, extras
from core.config.schema import Config
from core.config.web import McpServer
from core.errors import GatehouseError
from core.heap import import_lasting
from core.pacing import pauses
from core.redaction import MASK, mask
from core.wakeup import Wakeup

if TYPE_CHECKING:
    from anyio import CancelScope
    from mcp import Client, types

log = structlog.get_logger()
MAX_LIST_PAGES = 20
FIRST_PAUSE, LONGEST_PAUSE = 2, 300
_CREDENTIAL = re.compile(
    r"\b(?:ghp_|sk-)[\w-]+|(?i:Bearer\s+\S+|(?:token|API_KEY|key|password|secret)=[^\s&,;\"']+)"
)


def redact(text: str, config: Config) -> str:
    """For a server's errors, whatever `security.redact_secrets` says."""
    return _CREDENTIAL.sub(MASK, mask(text, config, always=True))


class Server:
    def __init__(
        self,
        name: str,
        settings: McpServer,
        config: Callable[[], Config],
        folder: Path,
        logins: Logins,
    ) -> None:
        self.name, self.settings, self._config, self._folder = name, settings, config, folder
        self._logins = logins
        #: While it needs a login: the stored logins' stamp before the attempt that failed.
        self._refused: list[int] | None = None
        #: As last listed. They stay on offer during an outage, and a call reconnects.
        self.tools: list[types.Tool] = []
        self.problem = ""
        self.started_at = time.monotonic()
        #: Set while no attempt to connect is under way.
        self.settled = asyncio.Event()
        self._client: Client | None = None
        self._scope: CancelScope | None = None
        self._retry = Wakeup()
        self._stopping = False
        self._task = asyncio.create_task(self._keep())

    async def stop(self) -> None:
        self._stopping = True
        # Only the SDK's own kind of cancellation is sure to end the child.
        (self._scope or self._task).cancel()
        await asyncio.wait([self._task])
        self.settled.set()

    def look_for_login(self) -> None:
        """Try again at once if it needs a login, and one may have been made."""
        if self._refused not in (None, self._logins.stamp()) and self.settled.is_set():
            self.started_at, self.problem = time.monotonic(), ""  # So a message waits for it.
            self.settled.clear()
            self._retry.ring()

    async def call(self, tool: str, arguments: dict[str, Any]) -> "types.CallToolResult":
        """Never sends a call twice. Raises `ToolError`."""
        from mcp.shared.exceptions import ConnectionClosedError

        seconds = self.settings.timeout
        try:
            client = await self._working_client()
            async with asyncio.timeout(seconds):
                return await client.call_tool(tool, arguments)
        except ToolError:
            raise
        except TimeoutError:
            problem = f"gave no answer in {seconds:g} s. The call may still take effect."
        except ConnectionClosedError:
            problem = "was cut off. The call may or may not have taken effect."
        except Exception as error:  # The SDK passes on whatever its transports and parsers raise.
            login = await self._logins.needed_for(self.name, error)
            problem = login or f"failed: {self._explain(error)}"
        raise ToolError(f"The MCP server {self.name} {problem}")

    async def _working_client(self) -> "Client":
        """A dead connection is found by a request that is safe to repeat."""
        if client := self._client:
            try:
                async with asyncio.timeout(self.settings.timeout):
                    await self._list(client)
                return client
            except Exception as error:
                log.info("reconnecting", mcp_server=self.name, error=self._explain(error))
        if self._client is client and self.settled.is_set() and not self._stopping:
            self._client = None
            self.settled.clear()
            self._retry.ring()
            if self._scope:
                self._scope.cancel()
        await self.settled.wait()
        if self._client is None:
            raise ToolError(f"The MCP server {self.name} is down. Nothing was sent. {self.problem}")
        return self._client

    async def _keep(self) -> None:
        pause = pauses(FIRST_PAUSE, LONGEST_PAUSE)
        while True:
            errors, stamp = bytearray(), self._logins.stamp()
            try:
                await self._connect(errors)
                pause = pauses(FIRST_PAUSE, LONGEST_PAUSE)
            except Exception as error:
                said = redact(controls.plain(errors), self._config()).strip()[-300:]
                problem = f"{self._explain(error)} {said}".strip()
                if login := await self._logins.needed_for(self.name, error):
                    problem, self._refused = f"It {login}", stamp
                if problem != self.problem:
                    log.warning("no connection", mcp_server=self.name, error=problem)
                self.problem = problem
                self.settled.set()
                if not self._stopping:
                    await self._retry.sleep(next(pause))
            if self._stopping:
                return

    async def _connect(self, errors: bytearray) -> None:
        """Returns when a connection that worked is dropped on purpose."""
        self.settled.clear()
        await extras.ensure("mcp", self._config())
        sdk = await asyncio.to_thread(import_lasting, "mcp")
        import anyio

        seconds, connected = self.settings.connect_timeout, False
        try:
            with anyio.move_on_after(seconds) as self._scope:
                async with AsyncExitStack() as stack:
                    auth = await self._logins.auth(self.name, self.settings)
                    way = await transport(
                        self.settings, self._config(), self._folder, errors, stack, auth
                    )
                    # The SDK would judge results by the server's own patterns, on the event loop.
                    client = sdk.Client(way, cache=None, validate_tool_results=False)
                    await self._list(await stack.enter_async_context(client))
                    self._scope.deadline, connected = math.inf, True
                    if self._refused is not None:
                        self._refused = None
                        await self._logins.works_again(self.name)
                    self._client, self.problem = client, ""
                    self.settled.set()
                    await anyio.sleep_forever()
        finally:
            self._client = self._scope = None
        if not connected and not self._stopping:
            raise GatehouseError(f"It did not connect within {seconds:g} s.")

    async def _list(self, client: "Client") -> None:
        tools, cursor = [], None
        for _ in range(MAX_LIST_PAGES if client.server_capabilities.tools else 0):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
        self.tools = tools

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return redact(str(error)[:20_000] or type(error).__name__, self._config())[:1000]
