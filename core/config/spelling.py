"""Telling a slip of the pen from a key for a feature that gatehouse lacks."""

import re
from collections.abc import Iterable
from functools import cache

from core.config import hermes, keys
from core.config.documents import Entry
from core.config.schema import Config

_CLOSED = ("approvals", "security")  # Every key in these must be known.
_GUARDED = ("", "gateway", "platforms", "terminal", *_CLOSED)
SECURITY_WORDS = re.compile(
    r"allow|deny|denied|approv|secur|sandbox|owner|admin|(?:white|black|block)_?list|tirith|yolo"
    r"|safe_root|require_mention|unauthori[sz]ed|redact|open_role|ignored_|backend|network"
    r"|terminal_env$",
    re.IGNORECASE,
)


def closest(name: str, known: Iterable[str], cutoff: float = 0.8) -> str | None:
    from difflib import get_close_matches

    spelt = {word.lower(): word for word in known}
    found = get_close_matches(re.sub(r"[- ]", "_", name[:100].lower()), spelt, 1, cutoff)
    return spelt[found[0]] if found else None


def suggestion(meant: str | None) -> str:
    """A sentence to follow a refusal, with a space before it; or nothing."""
    return f" Did you mean `{meant}`?" if meant else ""


def lacking(section: str, name: str) -> bool:
    return name in hermes.LACKING.get(section, ()) or (
        section not in _GUARDED and name in hermes.LACKING["*"]
    )


@cache
def _security_keys() -> dict[str, str]:
    """A key's last word -> its dotted name, to find one that is indented wrongly."""
    found = {name: name for name in ("approvals", "security", "command_allowlist", "terminal")}
    for section in (*_CLOSED, "terminal", "gateway"):
        for name in keys.fields(keys.fields(keys.type_of(Config))[section].type):
            found.setdefault(name, f"{section}.{name}")
    return found


def check_unknown(path: tuple[str, ...], entry: Entry, known: Iterable[str]) -> None:
    """Raise ConfigError if an unknown key may be a setting that someone relies on."""
    name, section = path[-1], path[0] if len(path) > 1 else ""
    if lacking(section, name) or name in hermes.PLATFORMS:
        return
    known = set(known)
    known |= {alias for alias, key in hermes.ALIASES.items() if key in known}
    meant = closest(name, known)
    if not meant and name in _security_keys() and (not section or SECURITY_WORDS.search(name)):
        meant = _security_keys()[name]
    closed = section in _CLOSED or path[:2] == ("terminal", "relays")
    serious = closed or (section in _GUARDED and SECURITY_WORDS.search(name))
    if not meant and serious:
        meant = _security_keys().get(name) or closest(name, known, 0.5)
    if meant or serious:
        fix = f"Did you mean `{meant}`?" if meant else f"The keys are: {', '.join(sorted(known))}."
        raise entry.error(f"unknown key `{'.'.join(entry.path or path)[:100]}`. {fix}")
