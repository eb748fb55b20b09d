"""Ending what people hold beside a history: Session grants, YOLO, commands, the `cd`, tabs."""

import asyncio
from collections.abc import Callable

from msgspec import structs

from agent.base import Agent
from approvals.actions import Caller
from approvals.gate import Gate
from approvals.standing import grants
from core.database import Db
from core.people import Conversation
from core.store import Store
from gateway.chat import shares
from sandbox.processes import Processes


class Resets:
    def __init__(self, store: Store, gate: Gate, processes: Processes, agent: Agent) -> None:
        self._store, self._gate, self._processes, self._agent = store, gate, processes, agent

    def would_end_commands(self, conversation: Conversation) -> bool:
        running = (caller.conversation.history_key for caller in self._processes.callers())
        return conversation.history_key in running

    async def reset(self, caller: Caller, conclude: Callable[[Db], None]) -> None:
        """For all who have the caller's history. `conclude` is committed with the grants' end."""
        own = caller.conversation
        others = await self._store.scan(shares.members, own.shared) if own.shared else []
        members = {own, *others}
        for member in members:
            if self._gate.yolo.get(member.key):  # One that was switched off stays off.
                del self._gate.yolo[member.key]
            await self._processes.stop_all(member.key)
            await self._agent.reset(structs.replace(caller, conversation=member))
            await asyncio.sleep(0)  # A channel may have thousands.

        def end(db: Db) -> None:
            for member in members:
                grants.end_session(db, member.key)
            conclude(db)

        await self._store.write(end)
