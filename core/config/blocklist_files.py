"""The files that `security.website_blocklist.shared_files` names."""

import os
import re
from pathlib import Path

from core import settings_text
from core.config.security import WebsiteBlocklist
from core.errors import ConfigError
from core.textfiles import TextError

MAX_FILE_BYTES = 8 * 1024 * 1024


class NotUtf8(TextError):
    """An entry could be read only by guessing its encoding."""


def paths(settings: WebsiteBlocklist, home: Path) -> list[Path]:
    names = settings.shared_files if settings.enabled else ()
    return [home / os.path.expanduser(name) for name in names]


def read(path: Path) -> str:
    """The file without its comments. Raises `OSError` or `TextError`."""
    text = re.sub("#.*", "", settings_text.read(path, MAX_FILE_BYTES))
    if line := settings_text.unknown_line(text):
        raise NotUtf8(f"{path}:{line}: {settings_text.NOT_UTF8}")
    return text


def check_encoding(path: Path) -> None:
    """Raises ConfigError. Any other fault is left to the URL guard, which blocks every site."""
    try:
        read(path)
    except (OSError, ValueError) as error:
        if isinstance(error, NotUtf8):
            raise ConfigError(str(error)) from None
