"""The `web` and `mcp_servers` sections."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

_Seconds = Annotated[float, Meta(gt=0, le=86400)]
SEARCH_BACKENDS = ("searxng", "brave", "tavily", "ddgs")


def search_backend(name: str) -> str:
    return name.lower().removesuffix("-free")


class WebSettings(Struct, frozen=True, kw_only=True):
    backend: str = ""  # searxng, brave, tavily or ddgs. Unset is the first that is set up.
    search_backend: str = ""  # Wins over `backend`.
    base_url: str = ""  # The search service's address, in place of its usual one.
    timeout: _Seconds = 30  # For one page, search or browser step.
    browser_path: str = ""  # Unset is Chromium or Chrome on PATH.
    browser_idle: _Seconds = 300  # Then a conversation's pages and cookies are dropped.
    browser_sandbox: bool = True  # Chromium's own. It cannot run as root.


class McpTools(Struct, frozen=True, kw_only=True):
    """Names or globs."""

    include: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()  # These run without asking.


class McpOAuth(Struct, frozen=True, kw_only=True):
    client_id: str = ""  # Unset registers a client at the login.
    client_secret: str = ""
    client_name: str = "gatehouse"
    issuer: str = ""  # Unset is the one that the server names.
    scope: str = ""  # Separated by spaces. Unset is what the server suggests.
    redirect_uri: str = ""
    redirect_host: str = "127.0.0.1"
    redirect_port: Annotated[int, Meta(ge=0, le=65535)] = 0  # 0 is any free one.
    timeout: _Seconds = 300  # For the person who logs in.


class McpServer(Struct, frozen=True, kw_only=True):
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    transport: Literal["stdio", "http", "streamable-http", "streamable_http", "sse"] | None = None
    auth: str = ""
    oauth: McpOAuth = McpOAuth()
    enabled: bool = True
    timeout: _Seconds = 300
    connect_timeout: _Seconds = 60
    tools: McpTools = McpTools()

    def __post_init__(self) -> None:
        if self.enabled and bool(self.command) == bool(self.url):
            raise ValueError("give it either `command` or `url`.")
        if self.url and not self.url.startswith(("http://", "https://")):
            raise ValueError("`url` must start with http:// or https://.")

    @property
    def uses_oauth(self) -> bool:
        return bool(self.url) and self.auth.strip().lower() == "oauth"
