"""What another package needs in order to add a platform. See docs/adapters.md."""

from adapters.base import (
    Adapter,
    BadMarkup,
    Fatal,
    Limits,
    Permanent,
    RetryAfter,
    SendError,
    Sink,
    ThreadGone,
    Unavailable,
)
from adapters.listener import listening, read_body, same_secret
from adapters.splitting import split
from core.checks import Check
from core.config.platforms import PlatformSettings
from core.events import Attachment, Event, Message, Press, Quote
from core.people import Chat, Person
from core.replies import Block, Button, File, Reply

__all__ = [
    "Adapter",
    "Attachment",
    "BadMarkup",
    "Block",
    "Button",
    "Chat",
    "Check",
    "Event",
    "Fatal",
    "File",
    "Limits",
    "Message",
    "Permanent",
    "Person",
    "PlatformSettings",
    "Press",
    "Quote",
    "Reply",
    "RetryAfter",
    "SendError",
    "Sink",
    "ThreadGone",
    "Unavailable",
    "listening",
    "read_body",
    "same_secret",
    "split",
]
