"""Commands that only report."""

import time

from agent import usage
from core import times
from core.config.source import ConfigSource
from core.store import Store
from core.visible import visible_line
from gateway.access.authorization import authorize
from gateway.chat.invocation import Invocation
from gateway.chat.slash.base import Command


class InformationCommands:
    def __init__(self, store: Store, source: ConfigSource) -> None:
        self._store, self._source = store, source

    def commands(self) -> tuple[Command, ...]:
        return (
            Command("whoami", "your id and role", self._whoami),
            Command("usage", "today's token use, and the limits", self._usage),
        )

    async def _whoami(self, call: Invocation, _: str) -> None:
        person, chat = call.caller.person, call.message.chat
        access = self._store.peek(authorize, self._source.current, person, chat)
        thread = f", thread {chat.thread}" if chat.thread else ""
        await call.reply(
            f"You: {visible_line(person.label)}\nRole: {access.role}\nAdmitted: {access.reason}\n"
            f"Chat: {chat.id}{thread}"
        )

    async def _usage(self, call: Invocation, _: str) -> None:
        limits = self._source.current.agent
        used = self._store.peek(usage.today, call.caller.person.key, time.time())
        daily, turn = (
            f"{n:,}" if n else "unlimited" for n in (limits.daily_tokens, limits.turn_tokens)
        )
        ends = times.shown(usage.day_ends(time.time()), self._source.current.timezone, "%H:%M %Z")
        await call.reply(
            f"Today (until {ends}): {used.tokens:,} of {daily} tokens in "
            f"{used.calls} model call(s), "
            f"{used.input_tokens:,} in and {used.output_tokens:,} out.\n"
            f"From the provider's cache: {used.cached_tokens:,} of those in "
            f"({used.cached_tokens / (used.input_tokens or 1):.0%}).\n"
            f"Each turn: {turn} tokens, {limits.max_turns} steps, {limits.max_repeats} repeats."
        )
