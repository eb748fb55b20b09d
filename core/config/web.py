"""The `web` and `mcp_servers` sections."""

from msgspec import Struct


class WebSettings(Struct, frozen=True, kw_only=True):
    backend: str = ""


class McpServer(Struct, frozen=True, kw_only=True):
    command: str = ""
