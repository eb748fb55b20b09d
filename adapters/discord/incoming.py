"""Discord's messages and interactions as events."""

import re
from collections.abc import Collection
from datetime import datetime

import discord

from adapters.discord import shown
from adapters.discord.api import Channel, Json
from core.events import Event, Message, Press, Quote
from core.people import Chat, Person

PLATFORM = "discord"
COMMAND, BUTTON = 2, 3  # Types of interaction.
_REPLY = 19
SPOKEN = (0, 19, 20, 23)  # Types of message: plain, a reply, and apps' answers to commands.
#: Joins, pins and the like. A type that is in neither is newer than the SDK.
NOTICES = frozenset(kind.value for kind in discord.MessageType).difference(SPOKEN)


def message(
    raw: Json, channel: Channel, bot: str, bot_roles: Collection[str], auto_thread: bool
) -> Message:
    sender = _person(raw["author"], raw.get("member"), is_webhook="webhook_id" in raw)
    # The `mentions` list also names whoever is replied to, and a reply is not a mention.
    mention = "|".join([f"<@!?{bot}>", *(f"<@&{role}>" for role in bot_roles)])
    text, mentions = re.subn(f"(?:{mention}) ?", "", raw["content"])
    text = shown.named(text, raw).strip()
    answered = raw.get("referenced_message") or {}
    answers_bot = answered.get("author", {}).get("id") == bot
    chat = _chat(raw["channel_id"], channel, sender)
    is_new_topic = mentions and not answers_bot and not text.startswith(("/", "!"))
    if auto_thread and channel.has_threads and is_new_topic:
        chat = Chat(PLATFORM, chat.id, raw["id"])  # The first reply opens it.
    files, things = shown.files(raw), shown.in_words(raw)
    forwards = [shown.quote("forward", snapshot, bot) for snapshot in shown.snapshots(raw)]
    held = forwards + ([Quote("shared", text=things)] if things else [])
    if raw["type"] not in SPOKEN:  # Whose words it holds is unknown.
        text, held = "", []
    readable = text or files or held or (mentions and raw["type"] in SPOKEN)
    return Message(
        key=raw["id"],
        chat=chat,
        in_private_thread=channel.is_private,
        sender=sender,
        sent_at=datetime.fromisoformat(raw["timestamp"]).timestamp(),
        text=text,
        mentions_bot=bool(mentions),
        replies_to_bot=answers_bot or channel.is_bots,
        reply_to=answered["id"] if answers_bot else "",
        attachments=files,
        quotes=(*_answered(raw, bot), *held),
        unreadable="" if readable else _kind_of(raw),
        id=raw["id"],
        piece="forward" if forwards else "",  # Its comment follows as a message of its own.
    )


def _answered(raw: Json, bot: str) -> list[Quote]:
    if raw["type"] != _REPLY and not raw.get("referenced_message"):
        return []
    return [shown.quote("reply", raw.get("referenced_message") or {}, bot)]  # It may be deleted.


def _kind_of(raw: Json) -> str:
    return "activity" if "activity" in raw else f"type {raw['type']}" if raw["type"] else "unknown"


def interaction(raw: Json, channel: Channel) -> Event:
    member = raw.get("member")
    sender = _person(member["user"] if member else raw["user"], member)
    chat = _chat(raw["channel_id"], channel, sender)
    sent_at = discord.utils.snowflake_time(int(raw["id"])).timestamp()
    data = raw["data"]
    if raw["type"] == BUTTON:
        return Press(
            key=raw["id"],
            chat=chat,
            in_private_thread=channel.is_private,
            sender=sender,
            sent_at=sent_at,
            message_id=raw["message"]["id"],
            data=data["custom_id"],
        )
    words = [f"/{data['name']}", *(str(option["value"]) for option in data.get("options", ()))]
    return Message(
        key=raw["id"],
        chat=chat,
        in_private_thread=channel.is_private,
        sender=sender,
        sent_at=sent_at,
        text=" ".join(words),
        mentions_bot=True,
    )


def _chat(channel_id: str, channel: Channel, sender: Person) -> Chat:
    if not channel.guild:
        return Chat.direct(PLATFORM, sender.id)
    if channel.parent:
        return Chat(PLATFORM, channel.parent, channel_id)
    return Chat(PLATFORM, channel_id)


def _person(user: Json, member: Json | None, is_webhook: bool = False) -> Person:
    return Person(
        PLATFORM,
        user["id"],
        user.get("username", ""),
        roles=tuple((member or {}).get("roles", ())),
        is_bot=is_webhook or bool(user.get("bot") or user.get("system")),
    )
