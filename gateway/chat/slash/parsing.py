"""Telling a command from other text."""

import re
from collections.abc import Container

from core.events import Message

_COMMAND = re.compile(r"([/!])([A-Za-z][\w-]{0,31})(?:\s+(.*))?", re.DOTALL)
#: After `!` these are the shell's programs, except where `!` is the only way to type a command.
_ALSO_PROGRAMS = ("whoami", "clear", "reset", "exit")
_NO_SLASH_IN_THREADS = ("slack",)


def parse_command(message: Message, names: Container[str]) -> tuple[str, str] | None:
    """The name and the arguments. After `/`, the name may be an unknown one."""
    match = _COMMAND.fullmatch(message.text.strip())
    if match is None:
        return None
    name = match[2].lower().replace("_", "-")
    if match[1] == "/" and name == "start":
        return "help", ""  # Telegram's clients send this on first contact.
    shell = name in _ALSO_PROGRAMS and message.chat.platform not in _NO_SLASH_IN_THREADS
    if match[1] == "!" and (shell or name not in names):
        return None
    return name, match[3] or ""
