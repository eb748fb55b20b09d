"""Slack's messages, presses and slash commands as events."""

import re
import time
from typing import Literal

from adapters.base import COMMANDS
from adapters.slack.api import Json
from core.events import Attachment, Message, Press
from core.people import Chat, Person

PLATFORM = "slack"
# The other subtypes are edits, deletions and notices of joins, pins and the like.
SPOKEN = (None, "file_share", "thread_broadcast", "me_message", "bot_message")

_NAMES = frozenset(name for name, _ in COMMANDS)
_TOKEN = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")


def now() -> int:
    return time.time_ns() // 1000


def microseconds(ts: str) -> int:
    return int(ts.replace(".", ""))


def timestamp(position: int) -> str:
    return f"{position // 10**6}.{position % 10**6:06}"


def message(raw: Json, bot: str, name: str) -> Message:
    is_bot = bool(raw.get("bot_id")) or raw.get("user") == "USLACKBOT"
    sender = Person(PLATFORM, raw.get("user") or raw["bot_id"], name, is_bot=is_bot)
    text, mentions = re.subn(rf"<@{bot}(?:\|[^<>]*)?> ?", "", raw.get("text", ""))
    text = _as_typed(text).strip()
    thread = _thread(raw)
    answers_bot = bool(thread) and raw.get("parent_user_id") == bot
    if mentions and not thread and not _is_direct(raw["channel"]) and not _is_command(text):
        thread = raw["ts"]
    shared = [item.get("text", "") for item in raw.get("attachments", ()) if item.get("is_share")]
    return Message(
        key=f"{raw['channel']}:{raw['ts']}",
        chat=_chat(raw["channel"], sender, thread),
        sender=sender,
        sent_at=float(raw["ts"]),
        text=text,
        mentions_bot=bool(mentions),
        replies_to_bot=answers_bot,
        reply_to=thread if answers_bot else "",
        quoted=_as_typed("\n".join(shared)),
        attachments=tuple(map(_attachment, raw.get("files", ()))),
    )


def command(raw: Json) -> Message:
    """`/gatehouse approve` is `/approve`, whatever the app calls its command."""
    sender = Person(PLATFORM, raw["user_id"], raw.get("user_name", ""))
    words = _as_typed(raw.get("text", "")).strip()
    if raw["command"][1:] in _NAMES:
        words = f"{raw['command']} {words}".strip()
    return Message(
        key=raw["trigger_id"],
        chat=_chat(raw["channel_id"], sender, ""),
        sender=sender,
        sent_at=time.time(),
        text=f"/{words.lstrip('/!') or 'help'}",
        mentions_bot=True,
    )


def press(raw: Json) -> Press:
    sender = Person(PLATFORM, raw["user"]["id"], raw["user"].get("username", ""))
    channel, action = raw["channel"]["id"], raw["actions"][0]
    return Press(
        key=f"{channel}:{sender.id}:{action['action_ts']}",
        chat=_chat(channel, sender, _thread(raw["message"])),
        sender=sender,
        sent_at=float(action["action_ts"]),
        message_id=raw["message"]["ts"],
        data=action["value"],
    )


def _is_command(text: str) -> bool:
    """It is about what goes on in the channel, which a new thread would hide from it."""
    return text.startswith(("!", "/")) and text.split()[0][1:].lower() in _NAMES


def _is_direct(channel: str) -> bool:
    return channel.startswith("D")


def _chat(channel: str, sender: Person, thread: str) -> Chat:
    return Chat(PLATFORM, sender.id if _is_direct(channel) else channel, thread)


def _thread(raw: Json) -> str:
    """Once a message has replies it names itself as their thread, though it is not in it."""
    thread: str = raw.get("thread_ts") or ""
    return "" if thread == raw["ts"] else thread


def _as_typed(text: str) -> str:
    """Undo Slack's links and escapes, which would otherwise end up in commands."""

    def unwrap(found: re.Match[str]) -> str:
        target, label = found.groups()
        if target.startswith(("@", "#", "!")):
            return target[0].replace("!", "@") + (label or target[1:]).removeprefix("@")
        if not label or re.sub("^(https?://|mailto:|tel:)", "", target) == label:
            return label or target
        return target if label == target else f"{label} ({target})"

    return _TOKEN.sub(unwrap, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _attachment(file: Json) -> Attachment:
    media_type = file.get("mimetype") or ""
    kind: Literal["image", "voice", "document"] = "document"
    if file.get("subtype") == "slack_audio":
        kind = "voice"
    elif media_type.startswith("image/"):
        kind = "image"
    address = file.get("url_private_download") or file.get("url_private") or ""
    return Attachment(address, file.get("name") or "file", kind, media_type, file.get("size", 0))
