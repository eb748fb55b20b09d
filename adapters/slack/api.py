"""Slack's Web API: one attempt a call, and failures as `SendError`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from adapters.backfill import keep
from adapters.base import (
    BadMarkup,
    Fatal,
    Permanent,
    RetryAfter,
    SendError,
    ThreadGone,
    Unavailable,
)
from adapters.session import Session
from core import proxies
from core.config.platforms import SlackSettings
from core.replies import File

CALL_SECONDS = 30
UPLOAD_SECONDS = 300

BAD_TOKEN = (
    "Slack refused the bot token. Set SLACK_BOT_TOKEN to the token (xoxb-...) "
    "under OAuth & Permissions in the app's settings."
)
BAD_APP_TOKEN = (
    "Slack refused the app token. Set SLACK_APP_TOKEN to a token (xapp-...) with the scope "
    "connections:write, from Basic Information > App-Level Tokens, and turn on Socket Mode."
)

Json = dict[str, Any]
_FAILURES: dict[type[SendError], str] = {
    Fatal: "invalid_auth not_authed token_revoked token_expired account_inactive "
    "not_allowed_token_type",
    Unavailable: "internal_error fatal_error service_unavailable request_timeout "
    "team_added_to_org org_login_required",
    BadMarkup: "invalid_blocks invalid_blocks_format msg_too_long msg_blocks_too_long",
    ThreadGone: "thread_not_found invalid_thread_ts cannot_reply_to_message",
}


class MissingScope(Fatal):
    """The token is good, but not for this call."""


def missing_scopes(scopes: str) -> str:
    return (
        f"The Slack app lacks the scope {scopes}. "
        "Add it under OAuth & Permissions, then reinstall the app."
    )


@contextmanager
def translated(bad_token: str = BAD_TOKEN) -> Iterator[None]:
    """Errors are rebuilt, not chained: the originals can quote a URL that holds a ticket."""
    try:
        yield
    except SlackApiError as error:
        raise _refusal(error.response, bad_token) from None
    except (SlackClientError, aiohttp.ClientError, OSError) as error:
        raise Unavailable(f"Slack cannot be reached ({type(error).__name__})") from None


def _refusal(response: object, bad_token: str) -> SendError:
    if not isinstance(response, AsyncSlackResponse):
        return Unavailable("Slack's answer could not be read")
    data = response.data if isinstance(response.data, dict) else {}
    code = data.get("error")
    if response.status_code == 429 or code in ("ratelimited", "rate_limited"):
        seconds = response.headers.get("Retry-After", "")
        return RetryAfter(int(seconds) if seconds.isdecimal() else 5)
    if response.status_code >= 500 or not code:
        return Unavailable(f"Slack is failing (HTTP {response.status_code})")
    if code == "missing_scope":
        needed = missing_scopes(data.get("needed", ""))
        return MissingScope(needed if bad_token == BAD_TOKEN else bad_token)
    if code == "not_in_channel":
        return Permanent("the bot is not in that Slack channel: /invite it there")
    kind = next((kind for kind, codes in _FAILURES.items() if code in codes.split()), Permanent)
    return Fatal(bad_token) if kind is Fatal else kind(f"Slack refused: {code}")


class Api:
    """Needs no socket, so it works whether or not one is up."""

    def __init__(self, settings: SlackSettings) -> None:
        self.settings = settings
        self.bot = ""
        self.bot_id = ""  # What Slack calls the app's bot, apart from its user.
        self._url = settings.base_url or AsyncWebClient.BASE_URL
        # As in Slack's SDK, HTTP_PROXY serves for HTTPS too where nothing else is set.
        host = urlsplit(self._url).netloc
        found = [proxies.from_variables(os.environ, scheme, host) for scheme in ("https", "http")]
        self.session = Session(self._url, settings.proxy or found[0] or found[1], CALL_SECONDS)
        self._direct: dict[str, str] = {}

    def client(self, session: aiohttp.ClientSession | None = None) -> AsyncWebClient:
        """Holds no token: each call names its own."""
        client = AsyncWebClient(base_url=self._url, session=session, retry_handlers=[])
        client.proxy = None  # The session has it. The SDK would take any for an HTTP proxy.
        return client

    async def _request(self, method: str, token: str, bad_token: str, **options: Any) -> Any:
        token = token.strip()
        if not (token and token.isascii() and token.isprintable()):
            raise Fatal(bad_token)
        headers = {"Authorization": f"Bearer {token}"}
        with translated(bad_token):
            return await self.client(self.session.get()).api_call(
                method, headers=headers, **options
            )

    async def post(self, method: str, **body: Any) -> Any:
        given = {key: value for key, value in body.items() if value != ""}
        return await self._request(method, self.settings.token, BAD_TOKEN, json=given)

    async def get(self, method: str, **query: str | int) -> Any:
        given = {key: value for key, value in query.items() if value != ""}
        token = self.settings.token
        return await self._request(method, token, BAD_TOKEN, http_verb="GET", params=given)

    async def identify(self) -> set[str] | None:
        """Check the bot token, and return its scopes if Slack names them."""
        answer = await self.post("auth.test")
        if not answer.get("bot_id"):  # With a person's token, their own words would be the bot's.
            raise Fatal(BAD_TOKEN)
        self.bot, self.bot_id = answer["user_id"], answer["bot_id"]
        scopes = answer.headers.get("x-oauth-scopes")
        return None if scopes is None else {scope.strip() for scope in scopes.split(",")}

    async def socket_url(self) -> str:
        answer = await self._request(
            "apps.connections.open", self.settings.app_token, BAD_APP_TOKEN
        )
        return str(answer["url"])

    async def upload(self, channel: str, thread: str, file: File) -> str:
        with translated():
            async with self.session.another(UPLOAD_SECONDS) as session:
                answer = await self.client(session).files_upload_v2(
                    token=self.settings.token.strip(),
                    channel=channel,
                    thread_ts=thread or None,
                    filename=file.name,
                    file=file.content,
                )
        return str(answer["files"][0]["id"])

    def note_direct(self, user: str, channel: str) -> None:
        keep(self._direct, user, channel)

    async def locate(self, chat_id: str) -> str:
        """The channel for a chat."""
        if not chat_id.startswith(("U", "W")):
            return chat_id
        if chat_id not in self._direct:
            opened = await self.post("conversations.open", users=chat_id)
            self.note_direct(chat_id, opened["channel"]["id"])
        return self._direct[chat_id]

    async def close(self) -> None:
        await self.session.close()
