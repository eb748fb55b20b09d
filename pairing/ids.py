"""How each platform's user ids are spelt, so that two spellings of one id compare equal."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

MAX_ID = 320  # Characters: the longest email address.
# Telegram shows every anonymous admin, channel post and linked forward as one of these.
_SHARED = {("telegram", "1087968824"), ("telegram", "136817688"), ("telegram", "777000")}
_MENTION = re.compile(r"<(?:@[!&]?|#)(\w+)(?:\|[^>]*)?>")
_PHONE = re.compile(
    r"(?:tel:|(?:https://)?wa\.me/)?"
    r"([0-9\s().+/\-\u2010-\u2015\u2212\u200b-\u200f\u202a-\u202e\u2066-\u2069]+)"
    r"(?:(?::[0-9]+)?@(?:s\.whatsapp\.net|c\.us))?"
)
_ADDRESS = re.compile(r"[^<>]*<([^<>]+)>")


def _unwrapped(text: str) -> str:
    return match[1] if (match := _MENTION.fullmatch(text)) else text


def _slack(text: str) -> str:
    return _unwrapped(text).upper() if text.isascii() else _unwrapped(text)


def _phone(text: str) -> str:
    if not (match := _PHONE.fullmatch(unicodedata.normalize("NFKC", text))):
        return text
    digits = re.sub(r"\(0\)|[^0-9]", "", match[1]).removeprefix("00")
    # WhatsApp still knows many mobiles as they were dialled before Mexico dropped a 1 and Brazil
    # added a 9.
    digits = re.sub(r"^521(?=[0-9]{10}$)", "52", digits)
    return re.sub(r"^(55[1-9]{2})(?=[6-9][0-9]{7}$)", r"\g<1>9", digits)


def _email(text: str) -> str:
    address = match[1] if (match := _ADDRESS.fullmatch(text)) else text.removeprefix("mailto:")
    # ASCII only: `str.lower` would turn the Kelvin sign into someone else's "k".
    return re.sub(r"[A-Z]+", lambda letters: letters[0].lower(), address)


class Spelling(NamedTuple):
    normalize: Callable[[str], str]
    possible: str  # A pattern for every id there could be.
    advice: str
    usual: str = ""  # A narrower one, to tell which platform an id with no prefix is meant for.


SPELLINGS = {
    "telegram": Spelling(
        str, r"[1-9][0-9]*", "the numeric user id, such as 123456789", r"[0-9]{1,16}"
    ),
    "discord": Spelling(
        _unwrapped, r"[1-9][0-9]*", "the number from Copy User ID", r"[0-9]{17,20}"
    ),
    "slack": Spelling(
        _slack,
        r"(?:U|[WB](?=.*[0-9]|.{8}))[A-Z0-9]+",
        "the member id, such as U01ABC123",
        r".*[0-9].*",
    ),
    "whatsapp": Spelling(
        _phone,
        r"[1-9][0-9]{6,14}|[A-Z]{2}\.[A-Za-z0-9.]+|[0-9]+@lid",
        "the phone number with its country code, such as +1 555 123 4567",
    ),
    "email": Spelling(_email, r"[^@\s*]+@[^@\s*]+", "one whole address, such as me@example.org"),
}


def normalize(platform: str, user_id: str) -> str:
    user_id = user_id.strip()
    spelling = SPELLINGS.get(platform)
    return spelling.normalize(user_id) if spelling and len(user_id) <= MAX_ID else user_id


def is_one_person(platform: str, user_id: str) -> bool:
    """False for a normalized id that is empty, oversized, or shared by unknown senders."""
    return 0 < len(user_id) <= MAX_ID and (platform, user_id) not in _SHARED


def fault(platform: str, user_id: str) -> str:
    """Why no sender can match this normalized id, with the fix; empty if one can."""
    spelling = SPELLINGS.get(platform)
    advice = spelling.advice if spelling else "the person's id"
    if (platform, user_id) in _SHARED:
        return f"Telegram gives this id to every anonymous sender. Use {advice}"
    if not is_one_person(platform, user_id) or (
        spelling and not re.fullmatch(spelling.possible, user_id)
    ):
        return f"it is not a user id on {platform}. Use {advice}"
    return ""


def is_usual(platform: str, user_id: str) -> bool:
    usual = SPELLINGS[platform].usual if platform in SPELLINGS else ""
    return not fault(platform, user_id) and bool(re.fullmatch(usual or ".*", user_id))
