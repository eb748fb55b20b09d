"""Fetches people's names, the rest of a thread, and the messages that links name."""

import asyncio
import re
from collections.abc import Iterable

from msgspec.structs import replace

from adapters import content
from adapters.backfill import keep
from adapters.base import Permanent, SendError, ThreadGone
from adapters.content import at, each, word
from adapters.slack import incoming, shown
from adapters.slack.api import Api, Json, MissingScope
from core.events import BOT, Message, Quote, QuoteKind

NAME_SECONDS = 1  # A name is only for display, so no message waits longer for one.
FILE_SECONDS = 2  # Slack sends an event again if it is not acknowledged in three.
#: Pages that are read of a thread or of a channel's members.
MAX_PAGES = 10
_PAGE = 999
_LINK = re.compile(r"https://[\w.-]+\.slack\.com/archives/([CDG][A-Z0-9]+)/p(\d{10})(\d{6})")


class Lookup:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.names: dict[str, str] = {}

    async def learn_name(self, user: str) -> None:
        if user not in self.names:
            try:
                async with asyncio.timeout(NAME_SECONDS):
                    name = str((await self._api.get("users.info", user=user))["user"]["name"])
            except (SendError, TimeoutError):
                name = ""
            keep(self.names, user, name)

    async def with_files(self, raw: Json) -> Json:
        """In a channel that is shared with another company, an event gives only a file's id."""
        return raw | {"files": await asyncio.gather(*map(self._file, each(raw, "files")))}

    async def _file(self, file: Json) -> Json:
        if at(file, "file_access") != "check_file_info":
            return file
        try:
            async with asyncio.timeout(FILE_SECONDS):
                return dict((await self._api.get("files.info", file=file["id"]))["file"])
        except (SendError, TimeoutError):  # The sender is told when it cannot be downloaded.
            return file

    async def earlier(self, message: Message, seen: str) -> list[Quote]:
        if seen and message.is_direct:  # Nobody else speaks there.
            return []
        thread, channel = message.chat.thread, await self._api.locate(message.chat.id)
        span = {"oldest": seen or "0", "latest": message.id}
        found: dict[str, Json] = {}
        cursor = ""
        for _ in range(MAX_PAGES):
            page = await self._api.get(
                "conversations.replies",
                channel=channel,
                ts=thread,
                limit=_PAGE,
                cursor=cursor,
                **span,
            )
            found |= {raw["ts"]: raw for raw in page["messages"]}
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                break
        else:
            raise Permanent("the thread is too long to read to its end")
        first = found.pop(thread, None)  # It comes whatever the span.
        opening = [first] if first and not seen else []
        later = [
            found[ts]
            for ts in sorted(found)
            if seen < ts < message.id and not incoming.is_notice(found[ts])
        ][-content.MAX_EARLIER - 1 :]
        await self._learn_names([*opening, *later])
        run = [(word(raw, "user"), self._quote("earlier", raw)) for raw in later]
        quotes = [self._quote("opening", raw) for raw in opening]
        return quotes + content.unseen(run, message.sender.id, not seen)

    async def linked(self, message: Message) -> list[Quote]:
        quotes = []
        links = list(dict.fromkeys(_LINK.findall(message.text)))[: content.MAX_LINKS]
        for channel, seconds, fraction in links:
            try:
                allowed = await self._may_show(message, channel)
                raw = await self._message(channel, f"{seconds}.{fraction}") if allowed else None
            except (Permanent, ThreadGone, MissingScope):
                raw = None
            await self._learn_names([raw] if raw else [])
            quotes.append(self._quote("link", raw) if raw else content.CLOSED_LINK)
        # Slack may have attached the message itself.
        attached = [quote.text for quote in message.quotes if quote.kind in ("link", "forward")]
        if len(attached) >= len(quotes):
            quotes = [quote for quote in quotes if quote != content.CLOSED_LINK]
        return [quote for quote in quotes if quote.text not in attached]

    async def _message(self, channel: str, ts: str) -> Json | None:
        """This method also finds a message that is inside a thread, or has none."""
        span = {"oldest": ts, "latest": ts, "inclusive": "true"}
        page = await self._api.get("conversations.replies", channel=channel, ts=ts, limit=2, **span)
        return next((raw for raw in page["messages"] if raw["ts"] == ts), None)

    async def _may_show(self, message: Message, channel: str) -> bool:
        """The asker must be able to read it and, in a channel, it must be no secret there."""
        api, user = self._api, message.sender.id
        here = await api.locate(message.chat.id)
        if channel == here or channel.startswith("D"):
            return channel == here
        target = (await api.get("conversations.info", channel=channel))["channel"]
        is_public = target.get("is_private") is False
        if not message.is_direct:
            place = (await api.get("conversations.info", channel=here))["channel"]
            if not is_public or place.get("is_shared") or place.get("is_ext_shared"):
                return False
        if is_public:
            who = (await api.get("users.info", user=user))["user"]
            is_guest = who.get("is_restricted") or who.get("is_ultra_restricted")
            if not is_guest and word(who, "team_id") == target.get("context_team_id"):
                return True
        cursor = ""
        for _ in range(MAX_PAGES):
            page = await api.get(
                "conversations.members", channel=channel, limit=_PAGE, cursor=cursor
            )
            if user in page["members"]:
                return True
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                break
        return False

    async def _learn_names(self, messages: Iterable[Json]) -> None:
        people = {raw["user"] for raw in messages if "user" in raw and "bot_id" not in raw}
        await asyncio.gather(*map(self.learn_name, people))

    def _quote(self, kind: QuoteKind, raw: Json) -> Quote:
        user = word(raw, "user")
        name = self.names.get(user) or word(raw, "username") or word(raw, "bot_profile", "name")
        quote = shown.quote(kind, raw, BOT if user == self._api.bot else name or user)
        text = re.sub(r"(?<=@)[UW][A-Z0-9]+", lambda m: self.names.get(m[0]) or m[0], quote.text)
        return replace(quote, text=text)
