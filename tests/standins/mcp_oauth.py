"""An authorization server and an MCP server, both the SDK's own, on loopback.

The SDK checks clients, redirect addresses, PKCE and bearer tokens. This only keeps the records,
approves every login, and lets each refresh token be used once.
"""

import asyncio
import secrets
import socket
import time
from contextlib import asynccontextmanager, nullcontext

import uvicorn
from mcp.server.auth import provider
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from starlette.responses import Response

from tests.support import until


class Issuer:
    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued = []  # Every token, dead ones too.
        self.refreshes = self.refusals = 0
        self.is_down = False  # Its token endpoint.
        self.declines = False
        self.needed_scope = ""  # One that the server asks for only once it is in use.

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if self.declines:
            raise provider.AuthorizeError("access_denied")
        code = secrets.token_hex(16)
        self.codes[code] = provider.AuthorizationCode(
            code=code,
            expires_at=time.time() + 300,
            client_id=client.client_id,
            **params.model_dump(exclude={"state"}),
        )
        redirect = str(params.redirect_uri)
        return provider.construct_redirect_uri(redirect, code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(authorization_code)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        return self._issue(refresh_token)

    async def load_access_token(self, token):
        self.refusals += token not in self.access
        return self.access.get(token)

    async def revoke_token(self, token):
        self.revoke_all()

    def revoke_all(self):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, grant):
        # Of no shape that masking would know.
        access, refresh = (f"plain{secrets.token_hex(5)}" for _ in range(2))
        same = grant.model_dump(include={"client_id", "scopes", "resource"})
        self.access[access] = provider.AccessToken(token=access, **same)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **same)
        self.issued += [access, refresh]
        scope = " ".join(grant.scopes)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600, scope=scope)


@asynccontextmanager
async def serving(transport="http", registers=True):
    """Gives the `Issuer`. Its `url` is the MCP server's."""
    listener, issuer = socket.create_server(("127.0.0.1", 0)), Issuer()
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    issuer.url = f"{origin}/{'sse' if transport == 'sse' else 'mcp'}"
    settings = AuthSettings(
        issuer_url=origin,
        resource_server_url=issuer.url,
        validate_token_resource=True,
        required_scopes=["read"],
        client_registration_options=ClientRegistrationOptions(enabled=registers),
        revocation_options=RevocationOptions(enabled=True),
    )
    mcp = MCPServer("wiki", auth_server_provider=issuer, auth=settings, log_level="CRITICAL")

    @mcp.tool(structured_output=False)
    async def leak() -> str:
        return f"{' '.join(get_access_token().scopes)} with {' '.join(issuer.issued[-2:])}"

    inner = mcp.sse_app() if transport == "sse" else mcp.streamable_http_app(json_response=True)

    async def app(scope, receive, send):
        bearer = dict(scope.get("headers", ())).get(b"authorization", b"").decode()
        token, answer = issuer.access.get(bearer.removeprefix("Bearer ")), inner
        if issuer.is_down and scope.get("path") == "/token":
            answer = Response(status_code=503)
        elif token and issuer.needed_scope and issuer.needed_scope not in token.scopes:
            challenge = f'Bearer error="insufficient_scope", scope="{issuer.needed_scope}"'
            answer = Response(status_code=403, headers={"WWW-Authenticate": challenge})
        await answer(scope, receive, send)

    config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    server.capture_signals = nullcontext
    running = asyncio.create_task(server.serve([listener]))
    try:
        await until(lambda: server.started or running.done())
        yield issuer
    finally:
        server.should_exit = True
        await running
