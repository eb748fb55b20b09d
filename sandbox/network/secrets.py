"""Who gets a placeholder for which secret, and putting the value in its place. No I/O."""

import base64
import binascii
from collections.abc import Iterable, Mapping

from approvals.actions import Caller
from core import host_patterns
from core.config.schema import Config
from core.config.secrets import MIN_SECRET_CHARS
from core.people import Role

Header = tuple[bytes, bytes]
MAX_SECRET_CHARS = 8192


def placeholder(name: str) -> str:
    """It need not be hard to guess: the gate goes by who sends it, and where."""
    return f"gatehouse-placeholder-for-{name}-only"


def fault(config: Config, name: str) -> str:
    """Why one of `terminal.secrets` cannot be used. Empty if it can."""
    value = config.env.get(name, "").strip()
    if not value:
        return "it is not set. Put it in .env"
    if not MIN_SECRET_CHARS <= len(value) <= MAX_SECRET_CHARS:
        return f"its value must have {MIN_SECRET_CHARS} to {MAX_SECRET_CHARS} characters"
    if not (value.isascii() and value.isprintable()):
        return "its value must be one line of ASCII, to fit in a header"
    return ""


def serving(config: Config, caller: Caller) -> list[str]:
    """The names of the secrets that this caller's commands may use."""
    return [
        name
        for name, entry in config.terminal.secrets.items()
        if (caller.role is Role.OWNER or caller.person.key in entry.users)
        and not fault(config, name)
    ]


def for_host(config: Config, caller: Caller, host: str, port: int) -> dict[str, str]:
    """Name -> value, of those that may be sent there."""
    return {
        name: config.env[name].strip()
        for name in serving(config, caller)
        if host_patterns.allowing(config.terminal.secrets[name].hosts, host, port)
    }


def fill(headers: Iterable[Header], values: Mapping[str, str]) -> tuple[list[Header], list[str]]:
    """The headers with values for placeholders, and the names of the secrets that they now hold."""
    used: dict[str, None] = {}

    def filled(text: bytes) -> bytes:
        for name, value in values.items():
            if (mark := placeholder(name).encode()) in text:
                used[name] = None
                text = text.replace(mark, value.encode())
        return text

    result = []
    for name, text in headers:
        login = _basic_login(text) if name.lower() == b"authorization" else b""
        if (real := filled(login)) != login:
            result.append((name, b"Basic " + base64.b64encode(real)))
        else:
            result.append((name, filled(text)))
    return result, list(used)


def _basic_login(text: bytes) -> bytes:
    scheme, _, token = text.partition(b" ")
    try:
        return base64.b64decode(token.strip(), validate=True) if scheme.lower() == b"basic" else b""
    except binascii.Error:
        return b""
