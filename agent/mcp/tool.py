"""One tool of a server, as the model and the gate see it."""

import base64
import binascii
import json
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any

from agent.images import MAX_IMAGE_BYTES, image_type
from agent.mcp.server import redact
from agent.models.base import Image, ToolSpec
from agent.tools.base import ToolContext, ToolError, ToolResult
from approvals.actions import Action, Effect, Finding, Kind
from approvals.grant import Grant
from core import controls
from core.config.schema import Config
from core.redaction import mask

if TYPE_CHECKING:
    from mcp import types

MAX_ARGUMENT_CHARACTERS = 50_000
MAX_RESULT_CHARACTERS = 50_000
MAX_IMAGES = 4


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


@dataclass
class McpTool:
    spec: ToolSpec
    server: str
    name: str  # The server's own name for it.
    config: Callable[[], Config]
    call: Callable[[str, str, dict[str, Any]], Awaitable["types.CallToolResult"]]

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        detail = json.dumps(arguments, indent=2, ensure_ascii=False)
        if len(detail) > MAX_ARGUMENT_CHARACTERS:
            raise ToolError(f"The arguments are over {MAX_ARGUMENT_CHARACTERS:,} characters.")
        key, settings = f"mcp:{self.server}:{self.name}", self.config().mcp_servers.get(self.server)
        # What a server says of its tools, such as `readOnlyHint`, is no reason not to ask.
        asks = Finding(key, Effect.ASK, f"calls the MCP server {self.server}", reaches_out=True)
        allowed = settings and matches(self.name, settings.tools.allow)
        return Action(
            Kind.EXTERNAL,
            self.spec.name,
            key,
            detail=detail,
            arguments={"server": self.server, "tool": self.name, "arguments": arguments},
            findings=() if allowed else (asks,),
        )

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        exact = grant.spend().arguments
        result = await self.call(exact["server"], exact["tool"], exact["arguments"])
        images: list[Image] = []
        text = "\n".join(_read(block, images) for block in result.content)
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        # Masked before the cut, which could leave half of a secret.
        text = text[: 2 * MAX_RESULT_CHARACTERS]
        config = context.config
        text = controls.readable(text, partial(redact if result.is_error else mask, config=config))
        text = f"ERROR: {text}" if result.is_error else text
        if len(text) > MAX_RESULT_CHARACTERS:
            text = f"{text[:MAX_RESULT_CHARACTERS]}\n[The rest was cut off.]"
        return ToolResult(text or "Done.", result.is_error, tuple(images))


def _read(block: "types.ContentBlock", images: list[Image]) -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[A link to {block.name}: {block.uri}]"
    if block.type == "resource":
        return getattr(block.resource, "text", f"[Binary data from {block.resource.uri}]")
    if block.type == "image" and len(images) < MAX_IMAGES:
        try:
            content = base64.b64decode(block.data)
        except (binascii.Error, ValueError):
            return "[A damaged image.]"
        if (kind := image_type(content)) and len(content) <= MAX_IMAGE_BYTES:
            images.append(Image(kind, content))
            return "[An image, shown below.]"
    return f"[Some {block.type} data that cannot be shown.]"
