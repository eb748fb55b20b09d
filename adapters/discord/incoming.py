"""Discord's messages and interactions as events."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import Literal

import discord

from adapters.discord.api import Channel, Json
from core.events import Attachment, Event, Message, Press
from core.people import Chat, Person

PLATFORM = "discord"
COMMAND, BUTTON = 2, 3  # Types of interaction.
SPOKEN = (0, 19)  # Types of message: the rest are notices of joins, pins and the like.
_VOICE_FLAG = 1 << 13


def message(
    raw: Json, channel: Channel, bot: str, bot_roles: Collection[str], auto_thread: bool
) -> Message:
    sender = _person(raw["author"], raw.get("member"), is_webhook="webhook_id" in raw)
    # The `mentions` list also names whoever is replied to, and a reply is not a mention.
    mention = "|".join([f"<@!?{bot}>", *(f"<@&{role}>" for role in bot_roles)])
    text, mentions = re.subn(f"(?:{mention}) ?", "", raw["content"])
    text = text.strip()
    answered = raw.get("referenced_message") or {}
    answers_bot = answered.get("author", {}).get("id") == bot
    chat = _chat(raw["channel_id"], channel, sender)
    is_new_topic = mentions and not answers_bot and not text.startswith(("/", "!"))
    if auto_thread and channel.has_threads and is_new_topic:
        chat = Chat(PLATFORM, chat.id, raw["id"])  # The first reply opens it.
    quoted = [snapshot["message"] for snapshot in raw.get("message_snapshots", ())]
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
        quoted="\n".join(
            part.get("content", "") for part in quoted or ([] if answers_bot else [answered])
        ),
        attachments=tuple(
            _attachment(file, part.get("flags", 0))
            for part in (raw, *quoted)
            for file in part.get("attachments", ())
        ),
    )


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


def _attachment(file: Json, flags: int) -> Attachment:
    media_type = file.get("content_type", "").partition(";")[0]
    kind: Literal["image", "voice", "document"] = "document"
    if flags & _VOICE_FLAG:
        kind = "voice"
    elif media_type.startswith("image/"):
        kind = "image"
    return Attachment(file["url"], file["filename"], kind, media_type, file.get("size", 0))
