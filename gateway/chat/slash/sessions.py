"""`/sessions` and `/resume`."""

import re
import time

from agent import history, sessions
from agent.past import index
from agent.sessions import Numbered
from core import audit, times
from core.config.source import ConfigSource
from core.database import Db
from core.store import Store
from core.visible import visible_line
from gateway.chat.confirmations import Confirmations
from gateway.chat.invocation import Invocation
from gateway.chat.resets import Resets
from gateway.chat.slash.base import Command, kept_for_owners

PAGE = 15
_TITLE = 60
_SETTING = "destructive_slash_confirm"
_NUMBER = "#?([1-9][0-9]{0,17})"


class SessionCommands:
    def __init__(
        self, store: Store, source: ConfigSource, confirmations: Confirmations, resets: Resets
    ) -> None:
        self._store, self._confirmations, self._resets = store, confirmations, resets
        self._source = source

    def commands(self) -> tuple[Command, ...]:
        return (
            Command("sessions", "your conversations: [page | delete N]", self._sessions, True),
            Command("resume", "return to an earlier conversation: [N]", self._resume, True),
        )

    async def _sessions(self, call: Invocation, arguments: str) -> None:
        asked = re.fullmatch(rf"(?:(delete\s+)?{_NUMBER})?", arguments.lower())
        if asked is None:
            await call.reply("Write /sessions, /sessions PAGE or /sessions delete N.")
        elif asked[1]:
            await self._delete(call, int(asked[2]))
        else:
            complete = await index.catch_up(self._store)
            zone = self._source.current.timezone
            text = await self._store.scan(_listing, call, int(asked[2] or 1), zone)
            await call.reply(text if complete else f"{text}\nMore are still being indexed.")

    async def _resume(self, call: Invocation, arguments: str) -> None:
        asked, conversation = re.fullmatch(f"(?:{_NUMBER})?", arguments), call.caller.conversation
        if asked is None:
            await call.reply("Write /resume for the latest, or /resume N. /sessions lists them.")
            return
        chosen = await self._choose(call, int(asked[1] or 0))
        if chosen is None:
            return
        if self._resets.would_end_commands(conversation):
            question = f"Stop the background commands and return to conversation {chosen.number}?"
            if not await self._confirmations.confirm(call, question, _SETTING):
                return

        def resume(db: Db) -> None:
            if history.last_turn(db, chosen.key) is None:
                call.finish(db, "That conversation has been deleted or resumed meanwhile.")
                return
            text = f"Back in conversation {chosen.number}: {_title(db, chosen.key)}"
            if left := sessions.resume(db, chosen.key, conversation.history_key, time.time()):
                text += f"\n{call.limits.command_prefix}resume {left} returns to the one you left."
            call.finish(db, text)

        await self._resets.reset(call.caller, resume)

    async def _delete(self, call: Invocation, number: int) -> None:
        chosen = await self._choose(call, number)
        question = f"Delete conversation {number} for good?"
        if chosen is None or not await self._confirmations.confirm(call, question, _SETTING):
            return

        def delete(db: Db) -> None:
            if history.last_turn(db, chosen.key) is None:
                call.finish(db, "That conversation has been deleted or resumed meanwhile.")
                return
            history.forget(db, chosen.key)
            by, now = call.caller.person.key, time.time()
            audit.record(
                db, "session", now=now, person=by, conversation=chosen.key, outcome="deleted"
            )
            call.finish(db, f"Conversation {number} is deleted.")

        await self._store.write(delete)

    async def _choose(self, call: Invocation, number: int) -> Numbered | None:
        """One that has ended; for 0, the latest. None finishes the message."""
        if await kept_for_owners(call, "resume or delete one"):
            return None
        conversation, prefix = call.caller.conversation, call.limits.command_prefix
        own = await self._store.scan(sessions.seen_from, conversation)
        found = next((s for s in own if s.number == number or (s.has_ended and not number)), None)
        if found is None:
            await call.reply(f"You have no such conversation here. {prefix}sessions lists them.")
        elif found.has_ended:
            return found
        elif found.key == conversation.history_key:
            await call.reply(f"You are in that conversation. {prefix}new ends it.")
        else:
            await call.reply(f"That one is open in another chat or thread. {prefix}new ends it.")
        return None


def _listing(db: Db, call: Invocation, page: int, zone: str) -> str:
    conversation, prefix = call.caller.conversation, call.limits.command_prefix
    own, lines = sessions.seen_from(db, conversation), []
    for each in own[(page - 1) * PAGE : page * PAGE]:
        here = each.key == conversation.history_key
        state = " (this one)" if here else "" if each.has_ended else " (open elsewhere)"
        when = times.shown(each.last_at, zone, "%d %b %Y %H:%M")
        lines.append(f"#{each.number}, {when}{state}: {_title(db, each.key)}")
    if not lines:
        return "There are no more." if own else "You have no conversations here yet."
    if len(own) > page * PAGE:
        lines.append(f"{prefix}sessions {page + 1} shows older ones.")
    return "\n".join([*lines, f"{prefix}resume N returns to one that has ended."])


def _title(db: Db, key: str) -> str:
    first = next((entry.text for _, entry in sessions.entries(db, key)), "")
    own_words = first[: _TITLE * 10].partition("\n\n")[0]  # What it quotes comes after them.
    text = " ".join(own_words.split())
    return visible_line(text[:_TITLE]) + "…" * (len(text) > _TITLE)
