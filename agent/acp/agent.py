"""Which turns go to the outside agent, and which of its processes are kept."""

import asyncio
import importlib
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from agent import changes
from agent.acp import record
from agent.base import Listener, Prompt
from agent.builtin import BuiltinAgent
from approvals.actions import Caller, Surface
from approvals.requests import sql
from core import extras
from core.database import Db
from core.errors import GatehouseError
from core.people import Role
from core.redaction import mask
from core.replies import Reply

if TYPE_CHECKING:
    from agent.acp.session import Session

_CUT_OFF = (
    "The gateway stopped during this turn, and the agent with it. Part of the work may be done. "
    "Nothing was run again, and its open requests are cancelled. Send a message to go on."
)
_NO_GUESTS = "This agent can act without asking, so it does not take messages from guests."
_BUSY = "The agent is busy with as many conversations as it may have. Please try again shortly."


class AcpAgent:
    """One process and one session for each conversation."""

    def __init__(self, builtin: BuiltinAgent) -> None:
        self._builtin, self._store = builtin, builtin.store
        self._sessions: dict[str, Session] = {}
        self._idle: dict[str, asyncio.TimerHandle] = {}  # The longest idle comes first.
        self._closing: set[asyncio.Task[None]] = set()

    async def run(self, caller: Caller, prompt: Prompt, listener: Listener) -> None:
        if prompt.call and prompt.call.name != record.OWN_TOOL:
            # A command that is asked for again needs no model of ours, and there may be none.
            use_model = prompt.use_model and prompt.call.name != "terminal"
            return await self._builtin.run(caller, replace(prompt, use_model=use_model), listener)
        if caller.role is Role.GUEST:
            return await self._fail(caller, listener, _NO_GUESTS)
        if not await self._store.write(sql.claim, f"{caller.turn}/acp", time.time()):
            # At a step of its own, so that it replaces nothing said before the crash.
            await self._fail(caller, listener, _CUT_OFF, record.MAX_STEPS + 1)
            recording = changes.recording(self._store, self._builtin.backends, caller, prompt.text)
            await recording.resume()
            return recording.finish_later(listener.tell)
        try:
            await extras.ensure("acp", self._builtin.source.current)
            await asyncio.to_thread(importlib.import_module, "agent.acp.session")
        except extras.FeatureUnavailable as error:
            return await self._fail(caller, listener, str(error))
        return await self._take_turn(caller, prompt, listener)

    async def reset(self, caller: Caller) -> None:
        self._end(caller.conversation.key)
        await self._builtin.reset(caller)

    async def close(self) -> None:
        for key in list(self._sessions):
            self._end(key)
        await asyncio.gather(*self._closing)

    async def _take_turn(self, caller: Caller, prompt: Prompt, listener: Listener) -> None:
        from agent.acp.launch import Launch
        from agent.acp.session import Session
        from agent.acp.turn import Turn

        key, config = caller.conversation.key, self._builtin.source.current
        turn = Turn(self._builtin, caller, prompt, listener)
        try:
            launch = Launch.plan(config, turn.context.workspace, caller.person)
        except GatehouseError as error:
            return await self._fail(caller, listener, str(error))
        earlier = self._store.peek(record.recent, caller.conversation.history_key, caller.turn)
        session = self._sessions.get(key)
        if not (session and session.continues(launch, earlier)):
            self._end(key)
            while self._idle and len(self._sessions) >= config.agent.acp.max_processes:
                self._end(next(iter(self._idle)))
            if len(self._sessions) >= config.agent.acp.max_processes:
                return await self._fail(caller, listener, _BUSY)
            session = self._sessions[key] = Session(self._builtin.backends, launch)
        elif timer := self._idle.pop(key, None):
            timer.cancel()
        keep = False
        try:
            if self._closing:  # So that the limit holds, and two never share a conversation.
                await asyncio.wait(self._closing)
            keep = await session.take(turn, prompt, earlier) and caller.surface is Surface.CHAT
        finally:
            turn.recording.finish_later(listener.tell)
            if keep and self._sessions.get(key) is session:
                loop = asyncio.get_running_loop()
                self._idle[key] = loop.call_later(config.agent.acp.idle_seconds, self._end, key)
            else:
                self._end(key)

    def _end(self, key: str) -> None:
        if timer := self._idle.pop(key, None):
            timer.cancel()
        if session := self._sessions.pop(key, None):
            task = asyncio.create_task(session.close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    async def _fail(self, caller: Caller, listener: Listener, why: str, step: int = 0) -> None:
        def finish(db: Db) -> None:
            record.withdraw(db, self._builtin.gate.broker, caller)
            text = mask(why, self._builtin.source.current)
            listener.say(db, step, Reply.plain(text))
            listener.finish(db, failed=True)

        await self._store.write(finish)
