"""Slack's messages, presses and slash commands as events."""

import re
import time

from adapters.base import COMMANDS
from adapters.content import at, each
from adapters.slack import shown
from adapters.slack.api import Json
from core.events import Message, Press, Quote
from core.people import Chat, Person

PLATFORM = "slack"
SPOKEN = (None, "file_share", "thread_broadcast", "me_message", "bot_message")  # Subtypes.
#: Slack cuts a long message at a break before 4000 characters.
CUT_FROM = 3000
# Edits, deletions, joins, pins and the like. A subtype that is in neither is new.
_NOTICE = re.compile(
    r"(message|channel|group|bot|app|file|reminder|huddle|sh_room|assistant|tabbed|joiner)_.*"
    r"|(un)?pinned_item|ekm_access_denied|document_mention|slackbot_response|tombstone"
)
_NAMES = frozenset(name for name, _ in COMMANDS)


def now() -> int:
    return time.time_ns() // 1000


def microseconds(ts: str) -> int:
    return int(ts.replace(".", ""))


def timestamp(position: int) -> str:
    return f"{position // 10**6}.{position % 10**6:06}"


def is_notice(raw: Json) -> bool:
    subtype = raw.get("subtype")
    return subtype not in SPOKEN and bool(raw.get("hidden") or _NOTICE.fullmatch(str(subtype)))


def message(raw: Json, bot: str, name: str) -> Message:
    is_bot = bool(raw.get("bot_id")) or raw.get("user") == "USLACKBOT"
    sender = Person(PLATFORM, raw.get("user") or raw["bot_id"], name, is_bot=is_bot)
    blocks, is_spoken = each(raw, "blocks"), raw.get("subtype") in SPOKEN
    typed = [block for block in blocks if at(block, "type") == "rich_text"]
    if raw.get("text"):
        text, mentions = re.subn(rf"<@{bot}(?:\|[^<>]*)?> ?", "", raw["text"])
        text = shown.as_typed(text)
    else:
        text, mentions = re.subn(rf"@{bot}\b ?", "", shown.blocks(typed))
    text = text.strip() if is_spoken else ""  # Whose words a new subtype holds is unknown.
    thread = _thread(raw)
    answers_bot = bool(thread) and raw.get("parent_user_id") == bot
    if mentions and not thread and not _is_direct(raw["channel"]) and not _is_command(text):
        thread = raw["ts"]
    files, quotes = shown.files(raw), shown.attached(raw)
    # The text repeats the rich text, and stands in for all of an app's blocks.
    if (more := shown.blocks([b for b in blocks if at(b, "type") != "rich_text"])) and more != text:
        quotes.insert(0, Quote("shared", text=more))
    readable = text or files or quotes or (mentions and is_spoken)
    return Message(
        key=f"{raw['channel']}:{raw['ts']}",
        chat=_chat(raw["channel"], sender, thread),
        sender=sender,
        sent_at=float(raw["ts"]),
        text=text,
        mentions_bot=bool(mentions),
        replies_to_bot=answers_bot,
        reply_to=thread if answers_bot else "",
        attachments=files,
        quotes=tuple(quotes),
        unreadable="" if readable else raw.get("subtype") or "unknown",
        id=raw["ts"],
        piece="cut" if len(text) >= CUT_FROM else "",
    )


def command(raw: Json) -> Message:
    """`/gatehouse approve` is `/approve`, whatever the app calls its command."""
    sender = Person(PLATFORM, raw["user_id"], raw.get("user_name", ""))
    words = shown.as_typed(raw.get("text", "")).strip()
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
