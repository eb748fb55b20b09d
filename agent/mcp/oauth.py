"""OAuth for a server, through the SDK, which discovers, registers, stores and refreshes.

This module loads the SDK, so it is imported only where a server has `auth: oauth`.
"""

import re
from pathlib import Path

from mcp.client.oauth import (
    AuthorizationRequiredError,
    FileOAuthStore,
    OAuthApp,
    RegisteredClient,
    ServerSettings,
    StoredTokens,
    StoreKey,
    UserAuth,
)

from core.config import secrets
from core.config.web import McpServer

_USER = "gateway"  # Every conversation shares a server's one login.
_SCOPE = re.compile(r"\w[\w:./-]{0,199}", re.ASCII)
_MAX_SCOPES = 20


class _MaskedStore(FileOAuthStore):
    """No token is used before it has passed through here, and from then on it is masked."""

    async def get(self, key: StoreKey) -> str | None:
        value = await super().get(key)
        _note(key, value)
        return value

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        _note(key, value)
        return await super().compare_and_set(key, expected, value, ttl)


def _note(key: StoreKey, value: str | None) -> None:
    if key.kind == "tokens" and value and (found := StoredTokens.model_validate_json(value).tokens):
        client_secret = found.client.client_secret if found.client else None
        held = (found.access_token, found.refresh_token, client_secret, found.extra.get("id_token"))
        secrets.note_issued(str(key), (each for each in held if isinstance(each, str)))


def auth(name: str, server: McpServer, folder: Path, issuer: str = "") -> UserAuth:
    """It never asks a person. A client from the settings is used only with a known `issuer`."""
    given, issuer = server.oauth, server.oauth.issuer or issuer
    client = None
    if given.client_id and issuer:
        secret = given.client_secret or None
        client = RegisteredClient(issuer=issuer, client_id=given.client_id, client_secret=secret)
    settings = ServerSettings(
        client=client,
        issuer=given.issuer or None,
        scopes=given.scope.split() or None,
        # An address that the operator has registered or chosen cannot carry the issuer's hash.
        allow_fixed_redirect_uri=bool(given.client_id or given.redirect_uri),
    )
    store = _MaskedStore(folder, encryption_key=None)  # A key would lie beside the file.
    app = OAuthApp(given.client_name, store=store, server_settings={server.url: settings})
    return app.auth(server.url, user_id=_USER, account=name)


async def stored_auth(name: str, server: McpServer, folder: Path) -> UserAuth:
    """The client's secret goes only to the issuer that the person saw when they logged in."""
    tokens = await auth(name, server, folder).get_tokens()
    return auth(name, server, folder, tokens.authorization_server.issuer if tokens else "")


def scopes_to_log_in_for(error: BaseException | None) -> list[str] | None:
    """None unless a login would mend this error. Then, the further scopes that it must ask for."""
    if isinstance(error, AuthorizationRequiredError):
        challenge = error.challenge
        scopes = challenge.scopes if challenge and challenge.insufficient_scope else ()
        # They are the server's words, and go into a command that the owner will copy.
        return [scope for scope in scopes[:_MAX_SCOPES] if _SCOPE.fullmatch(scope)]
    if error is None:
        return None
    causes = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    return next((found for found in map(scopes_to_log_in_for, causes) if found is not None), None)
