"""What a running gateway knows of its servers' OAuth logins."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any

from core.advice import for_profile
from core.config.web import McpServer
from core.home import Home

#: Takes a server's name and what to tell the owners, or "" once its login works again.
Tell = Callable[[str, str], Awaitable[None]]


class Logins:
    def __init__(self, home: Home, tell: Tell) -> None:
        self._home, self._tell = home, tell
        self._oauth: Any = None  # `agent.mcp.oauth`, once a server needs it.

    async def auth(self, name: str, server: McpServer) -> Any:
        """For the HTTP client. None for a server without OAuth."""
        if not server.uses_oauth:
            return None
        self._oauth = await asyncio.to_thread(import_module, "agent.mcp.oauth")
        return await self._oauth.stored_auth(name, server, self._home.mcp_tokens)

    def stamp(self) -> list[int]:
        """Changes when any process stores a login."""
        return [path.stat().st_mtime_ns for path in self._home.mcp_tokens.glob("*.sqlite3")]

    async def needed_for(self, name: str, error: Exception) -> str:
        """If a login would mend this error, the owners hear of it, and the advice is returned."""
        scopes = self._oauth.scopes_to_log_in_for(error) if self._oauth else None
        if scopes is None:
            return ""
        words = ["gatehouse", "mcp", "login", name, *(f"--scope={scope}" for scope in scopes)]
        advice = f"needs a login. On the gateway's machine, run: {shlex.join(words)}"
        advice = for_profile(advice, self._home)
        await self._tell(name, f"⚠ The MCP server {name} {advice}")
        return advice

    async def works_again(self, name: str) -> None:
        await self._tell(name, "")
