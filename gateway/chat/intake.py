"""Every event is screened and authorized here before it costs anything."""

import asyncio
from collections.abc import Collection, Sequence

import msgspec

from core.config.platforms import PlatformSettings
from core.config.source import ConfigSource
from core.database import Db
from core.events import Event, Message, Press
from core.people import Chat, Person, Role
from core.store import Store
from gateway.access.authorization import _is_user_authorized
from gateway.access.refusal_log import RefusalLog
from gateway.access.strangers import Strangers
from gateway.chat import shares
from gateway.chat.joining import Joining, place_of
from gateway.chat.slash.parsing import parse_command

#: Turns in a row that bots may start in one chat before a person must speak.
MAX_BOT_TURNS = 3
_YIELD_EVERY = 50
_UNADDRESSED = "it does not address the bot"


class Intake:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        joining: Joining,
        strangers: Strangers,
        command_names: Collection[str],
    ) -> None:
        self._store, self._source, self._joining = store, source, joining
        self._strangers, self._command_names = strangers, command_names
        self._refusals = RefusalLog()
        self._bot_turns: dict[Chat, int] = {}

    async def receive(self, events: Sequence[Event]) -> None:
        config = await self._source.latest()
        admitted, strangers, places = [], [], set[str]()
        for count, event in enumerate(events, 1):
            if count % _YIELD_EVERY == 0:
                await asyncio.sleep(0)
            reason = self._ignored(event, config.platform(event.chat.platform))
            # Only one part of a paste or an album holds the mention.
            is_part = reason == _UNADDRESSED and self._joining.may_be_part(event, places)
            if reason and not is_part:
                self._refusals.note("ignored", event, reason)
            elif access := self._store.peek(_is_user_authorized, config, event.sender, event.chat):
                admitted.append((_storable(event), access.role, not reason))
                if isinstance(event, Message) and event.piece:
                    places.add(place_of(event))
                if not reason:
                    self._count_bot_turns(event)
            elif reason:
                self._refusals.note("ignored", event, reason)
            else:
                self._refusals.note("unauthorized", event, access.reason)
                strangers.append(_storable(event))
        if admitted:
            await self._store.write(self._commit, admitted)
        for count, event in enumerate(strangers, 1):
            if count % _YIELD_EVERY == 0:
                await asyncio.sleep(0)
            await self._strangers.meet(event)

    def admits(self, sender: Person) -> bool:
        """Whether their direct message would be let in."""
        return bool(self._store.peek(_is_user_authorized, self._source.current, sender))

    def _commit(self, db: Db, events: list[tuple[Event, Role | None, bool]]) -> None:
        for event, role, addressed in events:
            self._joining.accept(db, shares.placed(db, event, role), addressed)

    def _ignored(self, event: Event, settings: PlatformSettings) -> str:
        if event.sender.is_bot:
            if isinstance(event, Press) or settings.allow_bots == "none":
                return "it is from a bot"
            if settings.allow_bots == "mentions" and not (event.mentions_bot or event.is_direct):
                return "a bot did not mention this one"
            if self._bot_turns.get(event.chat, 0) >= MAX_BOT_TURNS:
                return "bots have had too many turns in a row"
        if event.is_direct or isinstance(event, Press):
            return ""
        places = {event.chat.id, event.chat.thread or event.chat.id}
        if not places.isdisjoint(settings.ignored_channels):
            return "the channel is in ignored_channels"
        if settings.allowed_channels and {"*", *places}.isdisjoint(settings.allowed_channels):
            return "the channel is not in allowed_channels"
        free = not {"*", *places}.isdisjoint(settings.free_response_channels)
        hears_all = free or not settings.require_mention
        if (hears_all and not event.is_unreadable) or self._addressed(event):
            return ""
        return _UNADDRESSED

    def _addressed(self, message: Message) -> bool:
        if message.mentions_bot or message.sender.is_bot:
            return message.mentions_bot
        # Where slash commands don't work, `!approve` stands in, with or without a mention.
        typed = message.text.startswith("!") and parse_command(message, self._command_names)
        return message.replies_to_bot or bool(typed)

    def _count_bot_turns(self, event: Event) -> None:
        if event.sender.is_bot:
            self._bot_turns[event.chat] = self._bot_turns.get(event.chat, 0) + 1
        else:
            self._bot_turns.pop(event.chat, None)


def _storable(event: Event) -> Event:
    """JSON from a platform can hold half a surrogate pair, which UTF-8 cannot."""
    try:
        msgspec.json.encode(event)
    except UnicodeEncodeError:
        import json

        text = json.dumps(msgspec.to_builtins(event), ensure_ascii=False)
        repaired: Event = msgspec.json.decode(text.encode(errors="replace"), type=Event)
        return repaired
    return event
