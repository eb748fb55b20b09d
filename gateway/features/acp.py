"""`agent.kind: acp`: an outside agent answers the chats."""

from functools import cache
from typing import TYPE_CHECKING

from agent.base import Agent

if TYPE_CHECKING:
    from gateway.app import Gateway


async def install(gateway: "Gateway") -> None:
    @cache
    def outside_agent() -> Agent:
        from agent.acp.agent import AcpAgent

        agent = AcpAgent(gateway.builtin)
        gateway.cleanup.push_async_callback(agent.close)
        return agent

    async def choose() -> None:
        outside = gateway.source.current.agent.kind == "acp"
        gateway.agent = outside_agent() if outside else gateway.builtin

    gateway.changes.followers.append(choose)
    await choose()
