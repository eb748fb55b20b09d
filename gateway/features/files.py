"""The file tools."""

from typing import TYPE_CHECKING

from agent.files.change import PatchTool, WriteFileTool
from agent.files.read import ReadFileTool, SearchFilesTool, references
from agent.files.send import SendFileTool
from core.people import Chat

if TYPE_CHECKING:
    from gateway.app import Gateway


async def install(gateway: "Gateway") -> None:
    def platform_limit(chat: Chat) -> int:
        adapter = gateway.platforms.adapter_for(chat)
        return adapter.limits.file_bytes if adapter else 0

    tools = (ReadFileTool, SearchFilesTool, WriteFileTool, PatchTool)
    gateway.builtin.add_tools(*(tool(gateway.backends) for tool in tools))
    gateway.builtin.add_tools(SendFileTool(gateway.backends, platform_limit))
    gateway.builtin.expanders.append(references)
