"""Telegram, through the Bot API."""

import sys

# python-telegram-bot imports httpx, which loads its optional command line: a quarter of this
# package's import time. httpx copes with that module being absent.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

from adapters.telegram.adapter import TelegramAdapter  # noqa: E402

__all__ = ["TelegramAdapter"]
