"""Fetches the rest of a thread, and the messages that links name."""

import re
from functools import reduce
from operator import or_

from adapters import content
from adapters.base import Permanent
from adapters.discord import shown
from adapters.discord.api import PRIVATE_THREAD, THREAD_TYPES, Api, Json
from adapters.discord.incoming import SPOKEN
from core.events import Message, Quote

_LINK = re.compile(r"https://(?:\w+\.)?discord(?:app)?\.com/channels/(?:\d+|@me)/(\d+)/(\d+)")
_MESSAGES = "/channels/{channel_id}/messages"
_PAGE = 100
_ADMINISTRATOR = 1 << 3
_READ = 1 << 10 | 1 << 16  # View Channel and Read Message History.


async def earlier(api: Api, message: Message, seen: str) -> list[Quote]:
    chat, query = message.chat, {"before": int(message.id) + 1, "limit": _PAGE}
    page = await api.call("GET", _MESSAGES, query=query, channel_id=chat.thread)
    run = [
        (raw["author"]["id"], shown.quote("earlier", raw, api.bot["id"]))
        for raw in sorted(page, key=lambda raw: int(raw["id"]))
        if raw["type"] in SPOKEN
        and int(seen or 0) < int(raw["id"]) < int(message.id)
        and raw["id"] != chat.thread
    ]
    if not page:  # Not even the message itself.
        raise Permanent("the bot lacks the permission Read Message History")
    if run and not any(quote.text or quote.attachments for _, quote in run):
        raise Permanent("the Message Content intent is off")
    opening = [] if seen else await _opening(api, message, page)
    quotes = opening + content.unseen(run, message.sender.id, not seen)
    if quotes and not await _may_show(api, message, chat.id):  # A thread has its channel's rights.
        raise Permanent("the sender lacks the permission Read Message History")
    return quotes


async def _opening(api: Api, message: Message, page: list[Json]) -> list[Quote]:
    """It has the thread's id, and is in the channel or, for a forum's post, in the thread."""
    chat = message.chat
    if message.id == chat.thread:
        return []
    found = next((raw for raw in page if raw["id"] == chat.thread), None)
    found = found or await _message(api, chat.id, chat.thread)
    found = found or await _message(api, chat.thread, chat.thread)
    return [shown.quote("opening", found, api.bot["id"])] if found else []


async def _message(api: Api, channel: str, id: str) -> Json | None:
    try:
        found: Json = await api.call("GET", _MESSAGES + "/{id}", channel_id=channel, id=id)
    except Permanent:
        return None
    return found


async def linked(api: Api, message: Message) -> list[Quote]:
    quotes = []
    for channel, id in list(dict.fromkeys(_LINK.findall(message.text)))[: content.MAX_LINKS]:
        try:
            allowed = await _may_show(api, message, channel)
        except Permanent:  # The bot cannot see it, or the asker is not in its server or thread.
            allowed = False
        raw = await _message(api, channel, id) if allowed else None
        quotes.append(shown.quote("link", raw, api.bot["id"]) if raw else content.CLOSED_LINK)
    return quotes


async def _may_show(api: Api, message: Message, channel_id: str) -> bool:
    """The asker must be able to read it and, in a server, so must all who will see the answer.

    The server that a link names is not believed, and nothing is taken from a cache.
    """
    user, chat = message.sender.id, message.chat
    channel = await api.call("GET", "/channels/{channel_id}", channel_id=channel_id)
    if not (guild_id := channel.get("guild_id")):
        return message.is_direct and channel_id == await api.open_direct(user)
    is_here = channel_id in (chat.id, chat.thread)
    if channel["type"] == PRIVATE_THREAD and not is_here:
        if not message.is_direct:
            return False
        path = "/channels/{channel_id}/thread-members/{id}"
        await api.call("GET", path, channel_id=channel_id, id=user)
    if channel["type"] in THREAD_TYPES:
        channel = await api.call("GET", "/channels/{channel_id}", channel_id=channel["parent_id"])
    guild = await api.call("GET", "/guilds/{guild_id}", guild_id=guild_id)
    member = await api.call("GET", "/guilds/{guild_id}/members/{id}", guild_id=guild_id, id=user)
    if not _reads(guild, channel, user, member["roles"]):
        return False
    if message.is_direct or channel["id"] == chat.id:
        return True
    shuts_out = any(int(each["deny"]) & _READ for each in channel["permission_overwrites"])
    same_server = (await api.channel(chat.id)).guild == guild_id
    return same_server and not shuts_out and _reads(guild, channel, "", [])


def _reads(guild: Json, channel: Json, user: str, roles: list[str]) -> bool:
    """Discord's order: the roles' permissions, then overwrites for everyone, roles and the user."""
    everyone = guild["id"]
    held = (int(role["permissions"]) for role in guild["roles"] if role["id"] in (everyone, *roles))
    allowed = reduce(or_, held, 0)
    if user == guild["owner_id"] or allowed & _ADMINISTRATOR:
        return True
    for ids in ([everyone], roles, [user]):
        level = [each for each in channel["permission_overwrites"] if each["id"] in ids]
        allowed &= ~reduce(or_, (int(each["deny"]) for each in level), 0)
        allowed |= reduce(or_, (int(each["allow"]) for each in level), 0)
    return allowed & _READ == _READ
