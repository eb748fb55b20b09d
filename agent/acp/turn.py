"""One turn of an outside agent: its words on their way out, and its requests at the gate."""

import asyncio
import itertools
import json
import time
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace

from agent import changes, history
from agent.acp import record
from agent.base import Listener, Prompt
from agent.builtin import BuiltinAgent
from agent.instructions import occasion
from agent.meter import Meter
from agent.models.base import Entry, ModelError, ToolCall
from agent.prefix import OCCASION
from agent.tools.base import ToolContext
from approvals.actions import Action, Caller, Kind
from approvals.execution import Ending
from approvals.grant import Grant
from approvals.requests.refusals import DENIED, Refused
from core.clock import Clock
from core.database import Db
from core.errors import GatehouseError
from core.redaction import mask, mask_known
from core.replies import Block, Reply
from core.visible import cut, visible
from sandbox.checkpoints.spans import Work

MAX_CHARACTERS = 200_000  # That the agent may say in one turn.
MAX_NOTES = 10


class Turn:
    def __init__(
        self, parts: BuiltinAgent, caller: Caller, prompt: Prompt, listener: Listener
    ) -> None:
        self.backends, self.store, self.listener = parts.backends, parts.store, listener
        self._parts, self._caller, self._config = parts, caller, parts.source.current
        workspace = self.backends.workspace(caller.conversation, caller.role)
        self.context = ToolContext(caller, workspace, self._config, listener.tell)
        self.recording = changes.recording(self.store, self.backends, caller, prompt.text)
        self.notes: list[str] = []  # What the user must be told, whatever the agent says.
        self._pieces: list[str] = []
        self._step = self._characters = 0
        self._calls = itertools.count(1)
        self._at_the_gate = asyncio.Lock()  # One card at a time, so that a no counts for the next.
        self.clock = Clock()
        self._pause = ExitStack()

    @property
    def speaker(self) -> str:
        """Named only where several people have one history."""
        caller = self._caller
        return caller.conversation.shared and occasion(caller, self._config.timezone, time.time())

    async def begin(self, prompt: Prompt) -> None:
        caller, key = self._caller, self._caller.conversation.history_key
        if self.store.peek(history.last_turn, key) != caller.turn:  # `/retry`
            text, by = mask_known(prompt.text, self._config), self.speaker
            asked = Entry("user", text, images=prompt.images, notes=((OCCASION, by),) if by else ())
            await self.store.write(record.add, caller, 0, asked)
        # An outside agent can write at any moment, and need not say so.
        await self.recording.begin(Work.COMMAND)

    def waiting(self, on_a_person: bool) -> None:
        """A card has its own deadline, so the turn's clock stands still meanwhile."""
        self.listener.waiting(on_a_person)
        self._pause.close()
        if on_a_person:
            self._pause.enter_context(self.clock.paused())

    def watching_connections(self) -> AbstractContextManager[None]:
        return self._parts.gate.watchers.following(self._caller.turn, self)

    def hear(self, piece: str) -> None:
        before, self._characters = self._characters, self._characters + len(piece)
        if before <= MAX_CHARACTERS < self._characters:
            self.notes.append(f"The answer was cut off at {MAX_CHARACTERS:,} characters.")
            piece = piece[: MAX_CHARACTERS - before].rpartition(" ")[0]  # Never half a secret.
        if piece and before <= MAX_CHARACTERS:
            self._pieces.append(piece)
            self.listener.stream(self._step, piece)

    async def pause(self) -> None:
        """What it has said so far becomes a message, as it turns to a tool."""
        if self._step < record.MAX_STEPS and (words := self._take_words()):
            self._step += 1
            await self.store.write(self._say, self._step - 1, words)

    async def admit(self, start: Action) -> Grant:
        """Leave to start the agent itself. Raises `GatehouseError`."""
        # The operator named this program, and may have installed it among the gateway's own code.
        site = replace(self.backends.site(self.context.workspace), gateway_paths=())
        try:
            return await self._parts.gate.admit(self._caller, start, site, "an outside agent")
        except Refused as refusal:
            raise GatehouseError(f"The agent was not started. {refusal.why}") from refusal

    async def grant_for(self, action: Action) -> Grant:
        """Raises `Refused`."""
        await self.pause()
        async with self._at_the_gate:
            step, gate = next(self._calls), self._parts.gate
            try:
                grant = await gate.grant_for(
                    history.call_name(self._caller.turn, step, 0),
                    self._caller,
                    action,
                    lambda: self.backends.site(self.context.workspace),
                    judge=self._judge,
                    undo=lambda seen: changes.undo(
                        self.store, self.backends, self.context, self.recording, seen
                    ),
                    watcher=self,
                )
            except Refused as refusal:
                self.listener.refused(action, refusal)
                if refusal.outcome != DENIED:  # A permission's answer carries no reason.
                    self.notes.append(f"{refusal} ({mask(action.text, self._config)[:200]})")
                await self._record(step, action, str(refusal))
                raise
            except asyncio.CancelledError:
                self.waiting(False)
                await self.store.write(record.withdraw, gate.broker, self._caller)
                raise
        if action.kind is not Kind.READ:
            try:
                await self._record(step, action, "Allowed.")
                await self.recording.mark()
            except BaseException:
                grant.run.end(Ending.NOT_STARTED)
                raise
        return grant

    async def end(self, failure: str) -> None:
        words, notes = self._take_words(), list(dict.fromkeys(self.notes))[:MAX_NOTES]
        lines = [failure] * bool(failure) + [f"⚠ {note}" for note in notes]
        if not (words or lines or self._step):
            lines = ["The agent gave no answer."]
        blocks = [Block("plain", cut(visible(mask(line, self._config)), 2000)) for line in lines]
        closing = await self.recording.finish()

        def finish(db: Db) -> None:
            record.withdraw(db, self._parts.gate.broker, self._caller)
            self._say(db, self._step, words, *blocks)
            if closing:
                self.listener.changed(db, closing)
            self.listener.finish(db, failed=bool(failure))

        await self.store.write(finish)

    def _take_words(self) -> str:
        words, self._pieces = "".join(self._pieces), []
        # The agent's tools are its own, so their output has not been masked on its way in.
        return mask(words, self._config) if words.strip() else ""

    def _say(self, db: Db, step: int, words: str, *more: Block) -> None:
        if words:
            record.add(db, self._caller, step, Entry("assistant", words))
        if blocks := (Block("markdown", words),) * bool(words) + more:
            self.listener.say(db, step, Reply(blocks))

    async def _record(self, step: int, action: Action, outcome: str) -> None:
        """As a tool call, which is what Ask again looks for."""
        text = mask_known(action.text, self._config)
        name, arguments = record.OWN_TOOL, {"request": text}
        if action.kind is Kind.COMMAND:
            name, arguments = "terminal", {"command": text, "workdir": action.directory}
        call = ToolCall(f"acp_{step}", name, json.dumps(arguments, ensure_ascii=False))
        entries = (
            Entry("assistant", calls=(call,)),
            Entry("tool", mask(outcome, self._config), (), call.id),
        )
        await self.store.write(record.add, self._caller, step, *entries)

    async def _judge(self, system: str, question: str) -> str:
        model = self._parts.models.side(self._config, "approval")
        if model is None:
            raise ModelError("no model is configured")
        config = self._config
        meter = Meter(self.store, self._caller.person.key, config.agent, zone=config.timezone)
        return await meter.ask(model, system, Entry("user", question))
