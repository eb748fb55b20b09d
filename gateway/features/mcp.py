"""MCP servers' tools, and `/reload-mcp`."""

from typing import TYPE_CHECKING

from agent.mcp.servers import Servers
from approvals.actions import Caller
from approvals.requests import sql
from gateway.chat.slash.base import Command, Invocation

if TYPE_CHECKING:
    from gateway.app import Gateway

_QUESTION = (
    "Restart every MCP server? Calls under way are cut off. If the tools have changed, the "
    "model's prompt cache is lost, so the next message costs more."
)


async def install(gateway: "Gateway") -> None:
    servers = Servers(lambda: gateway.source.current, gateway.source.home.path / "mcp")

    async def prepare(caller: Caller) -> None:
        if gateway.source.current.mcp_servers:
            await servers.follow_config()
            # A turn that is taken up after a restart needs the tool that its open card names.
            cards = gateway.store.peek(sql.open_in, caller.conversation.key)
            waiting = any(card.question.action.text.startswith("mcp:") for card in cards)
            await servers.ready(patient=waiting)

    async def reload(call: Invocation, _: str) -> None:
        if await call.confirm(_QUESTION, "mcp_reload_confirm"):
            await servers.follow_config(restart=True)
            await servers.ready(patient=True)
            await call.reply(servers.report())

    gateway.cleanup.push_async_callback(servers.close)
    gateway.changes.followers.append(servers.follow_config)
    gateway.builtin.preparers.append(prepare)
    gateway.builtin.tool_sources.append(lambda _: servers.tools())
    gateway.slash.add(
        Command("reload-mcp", "restart the MCP servers", reload, in_turn=True, owners_only=True)
    )
    await servers.follow_config()
