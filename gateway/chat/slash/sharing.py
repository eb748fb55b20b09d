"""`/share`."""

import time

from msgspec import structs

from core import audit
from core.database import Db
from core.store import Store
from gateway.chat import shares
from gateway.chat.conversations import Conversations
from gateway.chat.invocation import Invocation
from gateway.chat.resets import Resets
from gateway.chat.slash.base import Command


class ShareCommand:
    def __init__(self, store: Store, conversations: Conversations, resets: Resets) -> None:
        self._store, self._conversations, self._resets = store, conversations, resets

    def commands(self) -> tuple[Command, ...]:
        help = "give everyone here one history and one folder: [off]"
        return (Command("share", help, self._share, owners_only=True),)

    async def _share(self, call: Invocation, arguments: str) -> None:
        message, prefix = call.message, call.limits.command_prefix
        name, now = shares.name_of(message.chat), self._store.peek(shares.covering, message)
        wanted = {"": True, "on": True, "off": False}.get(arguments.lower())
        if wanted is None:
            await call.reply(f"Write {prefix}share, or {prefix}share off.")
        elif message.is_direct:
            await call.reply("A direct chat cannot be shared. Use this in a group or a thread.")
        elif wanted and now == name:
            await call.reply(f"This is shared already. {prefix}share off ends that.")
        elif wanted:
            await self._store.write(self._begin, call, name)
        elif name in (now, message.shared):  # The second, if a crash came halfway through.
            await self._end(call, name)
        elif now:
            await call.reply("The whole channel is shared. Turn that off outside any thread.")
        else:
            await call.reply("This is not shared.")

    def _begin(self, db: Db, call: Invocation, name: str) -> None:
        shares.add(db, name)
        _record(db, call, name, "on")
        what = "This thread" if call.message.chat.thread else "This channel, with its threads,"
        call.finish(
            db,
            f"{what} is now shared: one history and one project folder. Everyone keeps their own "
            "rights and grants. Earlier conversations, memories and guests stay out of it. "
            f"{call.limits.command_prefix}share off ends this.",
        )

    async def _end(self, call: Invocation, name: str) -> None:
        await self._store.write(shares.remove, name)  # First, so that no new turn begins.
        why = f"{call.caller.person.label} turned sharing off."
        busy = [member for member in self._conversations.busy if member.shared == name]
        dropped = sum([await self._conversations.stop(member, why) for member in busy])

        def conclude(db: Db) -> None:
            _record(db, call, name, "off")
            text = "Sharing is off. The shared history and folder are kept for the next time."
            if shares.covering(db, call.message):
                text += " This thread is part of its shared channel again."
            call.finish(db, text + f" {dropped} message(s) were stopped." * bool(dropped))

        member = structs.replace(call.caller.conversation, shared=name)
        await self._resets.reset(structs.replace(call.caller, conversation=member), conclude)


def _record(db: Db, call: Invocation, name: str, state: str) -> None:
    person = call.caller.person.key
    audit.record(db, "share", now=time.time(), person=person, conversation=name, outcome=state)
