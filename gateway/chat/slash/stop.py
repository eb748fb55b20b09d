"""`/stop`."""

import asyncio

from core.people import Conversation, Role
from core.store import Store
from gateway.chat.conversations import Conversations
from gateway.chat.invocation import Invocation
from gateway.chat.slash.base import Command
from gateway.delivery.outbox import Outbox
from sandbox.processes import Processes


class StopCommand:
    def __init__(
        self, conversations: Conversations, processes: Processes, store: Store, outbox: Outbox
    ) -> None:
        self._conversations, self._processes = conversations, processes
        self._store, self._outbox = store, outbox

    def commands(self) -> tuple[Command, ...]:
        return (Command("stop", "stop the running turn, its cards and its processes", self._stop),)

    async def _stop(self, call: Invocation, arguments: str) -> None:
        by, own = f"Stopped by {call.caller.person.label}.", self._in_this_chat(call)
        if arguments.lower() == "all" and call.message.shared and call.caller.role is Role.OWNER:
            own |= {each for each in self._at_work() if each.shared == call.message.shared}
        ending = asyncio.gather(*(self._processes.stop_all(c.key) for c in own))
        unsent, background = await self._drop_unsent(call), sum(await ending)
        stopped = await asyncio.gather(*(self._conversations.stop(c, by) for c in own))
        behind = sum(count - 1 for count in stopped if count)
        queued = f" {behind} queued message(s) were dropped." if behind else ""
        ended = f" {background} background command(s) were ended." if background else ""
        unsent += await self._drop_unsent(call)  # A turn may have said more as it ended.
        cut = " What I had not yet sent was dropped." if unsent else ""
        did_something = any(stopped) or ended or cut
        await call.reply(
            f"Stopped.{queued}{ended}{cut}" if did_something else "Nothing was running."
        )

    async def _drop_unsent(self, call: Invocation) -> int:
        return await self._store.write(self._outbox.drop, call.message.chat, call.caller.person.key)

    def _at_work(self) -> list[Conversation]:
        background = (caller.conversation for caller in self._processes.callers())
        return [*self._conversations.busy, *background]

    def _in_this_chat(self, call: Invocation) -> set[Conversation]:
        """The sender's, in any thread: a platform may open one for a turn without being asked."""
        here = call.caller.conversation
        busy = (here, *self._at_work())
        wanted = (here.user, here.chat.platform, here.chat.id)
        return {each for each in busy if (each.user, each.chat.platform, each.chat.id) == wanted}
