"""Calls to the Bot API, with every failure turned into a `SendError` that holds no token."""

import asyncio
import logging
import re
import warnings
from datetime import timedelta
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from telegram import Bot
from telegram import error as errors

from adapters.base import (
    BadMarkup,
    Fatal,
    Permanent,
    RetryAfter,
    SendError,
    ThreadGone,
    Unavailable,
)
from adapters.telegram.transport import Transport
from core.config.platforms import TelegramSettings

CALL_SECONDS = 20.0
TRANSFER_SECONDS = 300.0

T = TypeVar("T")
_NEW_TOKEN = "get the token from @BotFather and set TELEGRAM_BOT_TOKEN in .env"


class Conflict(Unavailable):
    """Something else receives this bot's updates."""


class Moved(Permanent):
    """The group became a supergroup, which has a new id."""

    def __init__(self, chat_id: int) -> None:
        super().__init__(f"the group's id is now {chat_id}")
        self.chat_id = chat_id


class NothingToDo(Permanent):
    """An edit that changes nothing, or an answer to a press that no longer waits for one."""


# Telegram tells its "400 Bad Request" answers apart only by their text.
_BAD_REQUESTS: tuple[tuple[str, type[SendError]], ...] = (
    (r"not modified|query is too old", NothingToDo),
    (r"thread not found|topic_(deleted|closed|id_invalid)", ThreadGone),
    (r"entit(y|ies)|button|reply.markup|keyboard|message.*too.long|text is empty", BadMarkup),
    (r"temporarily unavailable", Unavailable),
)


class Api:
    def __init__(self, settings: TelegramSettings) -> None:
        self._token = settings.token
        root = settings.base_url.rstrip("/").removesuffix("/bot")
        self._url = f"{root}/bot"
        self._file_url = settings.base_file_url or f"{root}/file/bot"
        self._transport = Transport(self._url, settings.proxy)

    @cached_property
    def _bot(self) -> Bot:
        if not re.fullmatch(r"[\w:-]+", self._token, re.ASCII):
            raise Fatal(f"the Telegram token is missing or malformed: {_NEW_TOKEN}")
        # The library logs the token and message bodies.
        logging.getLogger("telegram").setLevel(logging.CRITICAL)
        # Its typed methods are slower, and fail a whole batch over one update that is new to them.
        warnings.filterwarnings("ignore", r"Please use 'Bot\.\w+' instead of 'Bot\.do_api_request")
        warnings.filterwarnings("ignore", ".*`retry_after` will be of type")  # Both are handled.
        transport = self._transport
        return Bot(self._token, self._url, request=transport, get_updates_request=transport)

    async def call(
        self, method: str, returns: type[T], seconds: float = CALL_SECONDS, /, **parameters: Any
    ) -> T:
        """Make one attempt. Parameters that are None are left out."""
        bot = self._bot
        try:
            async with asyncio.timeout(seconds):
                return msgspec.convert(await bot.do_api_request(method, parameters), returns)
        except (errors.TelegramError, TimeoutError) as error:
            failure = self._sorted(error)
        except (msgspec.ValidationError, LookupError, TypeError, AttributeError):
            failure = Unavailable(f"the answer to {method} was not the Bot API's")
        raise failure  # Out here, so that no traceback leads to an error that quotes the URL.

    async def fetch(self, path: str, limit: int) -> bytes:
        """Download the file that `getFile` named."""
        url = f"{self._file_url}{self._token}/{quote(path)}"
        try:
            async with (
                asyncio.timeout(TRANSFER_SECONDS),
                self._transport.session.get(url, allow_redirects=False) as response,
            ):
                if response.status != 200:
                    passing = response.status >= 500 or response.status == 429
                    kind = Unavailable if passing else Permanent
                    raise kind(f"Telegram answered a download with status {response.status}")
                content = bytearray()
                async for chunk in response.content.iter_any():
                    content += chunk
                    check_size(len(content), limit)
                return bytes(content)
        except (aiohttp.ClientError, TimeoutError) as error:
            failure = _unreachable(error)
        raise failure

    async def close(self) -> None:
        await self._transport.shutdown()

    def _sorted(self, error: Exception) -> SendError:
        text = str(error).replace(self._token.rpartition(":")[2], "***")[:200]
        match error:
            case errors.RetryAfter():
                wait = error.retry_after
                return RetryAfter(wait.total_seconds() if isinstance(wait, timedelta) else wait)
            case errors.InvalidToken():
                return Fatal(f"Telegram refused the token: {_NEW_TOKEN} (or correct base_url)")
            case errors.ChatMigrated():
                return Moved(error.new_chat_id)
            case errors.Conflict():
                return Conflict(text)
            case errors.Forbidden() if text.startswith("Forbidden:"):  # Not a proxy's own 403.
                return Permanent(text)
            case errors.BadRequest():
                kinds = (kind for words, kind in _BAD_REQUESTS if re.search(words, text.lower()))
                return next(kinds, Permanent)(text)
            case errors.NetworkError() if "too large" in text.lower():
                return Permanent(text)
            case errors.NetworkError() if isinstance(error.__cause__, SendError):
                return type(error.__cause__)(*error.__cause__.args)
        cause = error if isinstance(error, TimeoutError) else error.__cause__
        if cause and not isinstance(cause, errors.TelegramError | ValueError):
            return _unreachable(cause)
        return Unavailable(f"Telegram failed: {text if cause is None else 'no usable answer'}")


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Permanent(f"the file is larger than the limit of {limit:,} bytes")


def _unreachable(error: BaseException) -> Unavailable:
    """Name only the kind of error: its text may quote the URL or the proxy's password."""
    detail = getattr(error, "strerror", None) or type(error).__name__
    return Unavailable(f"cannot reach Telegram: {detail}")
