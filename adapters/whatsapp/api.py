"""Calls to Meta's Graph API, and what each of its failures means for the caller."""

import asyncio
from typing import Any, TypeVar

import aiohttp
import msgspec
from msgspec import Struct

from adapters.base import BadMarkup, Fatal, Permanent, RetryAfter, SendError, Unavailable
from adapters.session import Session
from core.config.platforms import WhatsappSettings

CALL_SECONDS = 30
UPLOAD_SECONDS = 300
THROTTLED_SECONDS = 10  # When Meta names no time.
WINDOW_CLOSED = 131047

_THROTTLED = (4, 80007, 130429, 131048, 131056)
_PASSING = (1, 2, 131000, 131016, 131057, 133004)
_NO_ACCESS = (0, 3, 10, 190, 131005, *range(200, 300))
_BAD_FORM = (100, 131008, 131009)

T = TypeVar("T")


class WindowClosed(Permanent):
    """The person last wrote over 24 hours ago."""


class Problem(Struct):
    code: int = -1
    message: str = ""
    title: str = ""


class _Failure(Struct):
    error: Problem


class Api:
    def __init__(self, settings: WhatsappSettings) -> None:
        self._settings = settings
        self._session = Session(settings.base_url, settings.proxy)
        #: Set when a call finds that the token no longer works.
        self.refused = asyncio.Event()

    async def call(
        self, method: str, path: str, answer: type[T], seconds: float = CALL_SECONDS, **request: Any
    ) -> T:
        settings = self._settings
        session = self._session.get()
        try:
            async with session.request(
                method,
                f"{settings.base_url.rstrip('/')}/{settings.api_version}/{path}",
                headers={"Authorization": f"Bearer {settings.token}"},
                timeout=aiohttp.ClientTimeout(seconds),
                allow_redirects=False,
                **request,
            ) as response:
                body = await response.read()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise Unavailable(f"WhatsApp could not be reached ({type(error).__name__})") from None
        try:
            if response.status == 200:
                return msgspec.json.decode(body, type=answer)
            problem = msgspec.json.decode(body, type=_Failure).error
        except ValueError:
            raise Unavailable(f"WhatsApp gave no usable answer (HTTP {response.status})") from None
        raise self._failure(response, problem)

    def _failure(self, response: aiohttp.ClientResponse, problem: Problem) -> SendError:
        words = problem.message.replace(self._settings.token, "[token]")[:200]
        said = f"WhatsApp error {problem.code}: {words}"
        if response.status == 429 or problem.code in _THROTTLED:
            wait = response.headers.get("Retry-After", "")
            return RetryAfter(int(wait) if wait.isdecimal() else THROTTLED_SECONDS)
        if response.status >= 500 or problem.code in _PASSING:
            return Unavailable(said)
        if response.status == 401 or problem.code in _NO_ACCESS:
            self.refused.set()
            return Fatal(
                f"Meta refused the access token (error {problem.code}). Set "
                "WHATSAPP_CLOUD_ACCESS_TOKEN to a system user's token that has "
                "whatsapp_business_messaging and whatsapp_business_management."
            )
        if problem.code == WINDOW_CLOSED:
            return WindowClosed(said)
        return BadMarkup(said) if problem.code in _BAD_FORM else Permanent(said)

    async def close(self) -> None:
        await self._session.close()
