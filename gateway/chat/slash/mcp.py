"""`/reload-mcp`."""

from agent.mcp.servers import Servers
from gateway.chat.confirmations import Confirmations
from gateway.chat.invocation import Invocation
from gateway.chat.slash.base import Command

_QUESTION = (
    "Restart every MCP server? Calls under way are cut off. If the tools have changed, the "
    "model's prompt cache is lost, so the next message costs more."
)


class McpCommand:
    def __init__(self, servers: Servers, confirmations: Confirmations) -> None:
        self._servers, self._confirmations = servers, confirmations

    def commands(self) -> tuple[Command, ...]:
        about = "restart the MCP servers"
        return (Command("reload-mcp", about, self._reload, in_turn=True, owners_only=True),)

    async def _reload(self, call: Invocation, _: str) -> None:
        if await self._confirmations.confirm(call, _QUESTION, "mcp_reload_confirm"):
            await self._servers.follow_config(restart=True)
            await self._servers.ready(patient=True)
            await call.reply(self._servers.report())
