"""The configured servers, and which of their tools are on offer."""

import asyncio
import hashlib
import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from agent.mcp.logins import Logins
from agent.mcp.server import Server
from agent.mcp.tool import McpTool, matches
from agent.models.base import ToolSpec
from agent.tools.base import ToolError
from core.config.schema import Config
from core.config.web import McpServer, McpTools
from core.visible import cut

if TYPE_CHECKING:
    from mcp import types

MAX_TOOLS = 100  # Providers take 128, and the built-in ones count.
MAX_DESCRIPTION_CHARACTERS = 1000
MAX_SCHEMA_CHARACTERS = 30_000
#: For this long after a server is started, a message waits for its tools.
STARTING_SECONDS = 10
_MAX_NAME = 64
_USABLE_NAME = re.compile(r"[\w./-]{1,128}", re.ASCII)


class Servers:
    def __init__(self, config: Callable[[], Config], folder: Path, logins: Logins) -> None:
        self._config, self._folder, self._logins = config, folder, logins
        self._servers: dict[str, Server] = {}
        self._changing = asyncio.Lock()

    async def follow_config(self, *, restart: bool = False) -> None:
        """Start and stop servers as the settings say. Does not wait for a connection."""
        async with self._changing:
            configured = self._config().mcp_servers.items()
            wanted = {name: _connection(each) for name, each in configured if each.enabled}
            stale = [n for n, s in self._servers.items() if restart or s.settings != wanted.get(n)]
            await asyncio.gather(*(self._servers.pop(name).stop() for name in stale))
            for server in self._servers.values():
                server.look_for_login()
            for name in wanted.keys() - self._servers.keys():
                self._servers[name] = Server(
                    name, wanted[name], self._config, self._folder, self._logins
                )

    async def close(self) -> None:
        servers, self._servers = self._servers, {}
        await asyncio.gather(*(server.stop() for server in servers.values()))

    async def ready(self, *, patient: bool = False) -> None:
        """Give servers that have just been started a moment, or all the time that they need."""
        for server in list(self._servers.values()):
            left = server.started_at + STARTING_SECONDS - time.monotonic()
            if not server.settled.is_set() and (patient or (left > 0 and not server.problem)):
                try:
                    async with asyncio.timeout(None if patient else left):
                        await server.settled.wait()
                except TimeoutError:
                    continue

    def tools(self) -> list[McpTool]:
        return self._offer()[0]

    def report(self) -> str:
        offered, left_out = self._offer()
        lines = []
        for name, server in sorted(self._servers.items()):
            count = sum(tool.server == name for tool in offered)
            state = f"not connected. {server.problem}" if server.problem else f"{count} tools"
            lines.append(f"{name}: {state}")
        if left_out:
            lines.append(
                f"Left out, for an odd name, a huge schema or the limit of {MAX_TOOLS} tools: "
                f"{left_out}. Choose with tools.include."
            )
        return "\n".join(lines) or "No MCP server is set up. Add one under mcp_servers."

    def _offer(self) -> tuple[list[McpTool], int]:
        offered: dict[str, McpTool] = {}
        left_out = 0
        for server in sorted(self._servers):
            for tool in self._servers[server].tools:
                if not self._is_chosen(server, tool.name):
                    continue
                schema = {"properties": {}, **tool.input_schema, "type": "object"}
                small = len(json.dumps(schema)) <= MAX_SCHEMA_CHARACTERS
                if len(offered) >= MAX_TOOLS or not (small and _USABLE_NAME.fullmatch(tool.name)):
                    left_out += 1
                    continue
                name = re.sub(r"\W", "_", f"mcp_{server}_{tool.name}", flags=re.ASCII)
                if len(name) > _MAX_NAME or name in offered:
                    digest = hashlib.sha256(f"{server}:{tool.name}".encode()).hexdigest()[:8]
                    name = f"{name[: _MAX_NAME - 9]}_{digest}"
                spec = ToolSpec(
                    name, cut(tool.description or "", MAX_DESCRIPTION_CHARACTERS), schema
                )
                offered[name] = McpTool(spec, server, tool.name, self._config, self._call)
        return list(offered.values()), left_out

    def _is_chosen(self, server: str, tool: str) -> bool:
        settings = self._config().mcp_servers.get(server)
        if settings is None or not settings.enabled or matches(tool, settings.tools.exclude):
            return False
        return settings.tools.include is None or matches(tool, settings.tools.include)

    async def _call(
        self, server: str, tool: str, arguments: dict[str, Any]
    ) -> "types.CallToolResult":
        await self.follow_config()  # The settings may have changed while the card was open.
        if server not in self._servers or not self._is_chosen(server, tool):
            raise ToolError("This tool is no longer on offer, so it did not run.")
        return await self._servers[server].call(tool, arguments)


def _connection(settings: McpServer) -> McpServer:
    """Without the lists of tools, which can change with no restart."""
    return structs.replace(settings, tools=McpTools())
