"""The `send_file` tool."""

import asyncio
import posixpath
from collections.abc import Callable
from typing import Any

import msgspec

from agent.files.errors import explained
from agent.models.base import ToolSpec
from agent.tools.base import ToolContext, ToolError, ToolResult
from approvals.actions import Action
from approvals.grant import Grant
from core.config.schema import Config
from core.people import Chat
from core.redaction import mask, mask_known
from core.replies import File, Reply
from sandbox.backends import Backends

MAX_SENT_BYTES = 20 * 2**20


class _Arguments(msgspec.Struct):
    path: str


class SendFileTool:
    spec = ToolSpec(
        "send_file",
        "Send a file to this chat, as an attachment.",
        {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
    )

    def __init__(self, backends: Backends, platform_limit: Callable[[Chat], int]) -> None:
        self._backends, self._platform_limit = backends, platform_limit

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        path = msgspec.convert(arguments, _Arguments).path
        if not self._platform_limit(context.caller.conversation.chat):
            raise ToolError("This chat cannot take files.")
        target = await self._backends.target(context.workspace, path)
        return target.action(self.spec.name, "send", name=posixpath.basename(path))

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        limit = min(MAX_SENT_BYTES, self._platform_limit(context.caller.conversation.chat))
        async with self._backends.files(grant, context.workspace) as files:
            with explained(files.path, limit):
                content = await files.read(limit)
        if not content:
            raise ToolError(f"{files.path} is empty, so it was not sent.")
        if await asyncio.to_thread(_holds_secret, content, context.config):
            raise ToolError(f"{files.path} holds a secret, so it was not sent.")
        name = mask(grant.action.arguments["name"] or "file", context.config)
        await context.tell(Reply(file=File(name, content)))
        return ToolResult(f"{name} ({len(content):,} bytes) is on its way to the chat.")


def _holds_secret(content: bytes, config: Config) -> bool:
    # Without its NULs, UTF-16 or UTF-32 shows the same ASCII.
    text = content.replace(b"\0", b"").decode(errors="surrogateescape")
    return mask_known(text, config) != text
