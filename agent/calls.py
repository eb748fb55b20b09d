"""One tool call: plan it, pass the gate, run it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from agent import arguments, changes, history
from agent.base import Listener
from agent.files.read import REFERENCE
from agent.files.verifier import Verifier
from agent.instructions import storable, untrusted
from agent.models.base import Entry, ToolCall
from agent.models.long_calls import working_on
from agent.steering import NO_STEERING, Held, Steering
from agent.tools.base import Resumable, Tool, ToolContext, ToolError, ToolResult
from approvals.actions import Action, Undo
from approvals.classifier.policy import Assessment
from approvals.execution import Ending
from approvals.gate import Gate, Judge
from approvals.requests import sql
from approvals.requests.refusals import BLOCKED, DENIED, Refused
from core.errors import GatehouseError, StoreError
from core.redaction import mask
from core.visible import visible
from sandbox.backends import Backends
from sandbox.checkpoints.recording import Recording
from sandbox.commands.script import absolute

_OPERATORS_WORDS = ("skill_view",)  # Their results are instructions, not data.
_SLEEP = re.compile(r"sleep[ (][\d$]")
_TWIN = "SKIPPED: The call before this one was the same, so it was made once. See its result."


class _Repeats:
    """How often the model has done the same thing to no purpose."""

    def __init__(self) -> None:
        self._known: set[int] = set()
        self._since_news: Counter[int] = Counter()  # By call and result.
        self._refusals: Counter[int] = Counter()  # By call, over the whole turn.
        self._refused_in_a_row = 0

    @property
    def worst(self) -> int:
        return max([self._refused_in_a_row, *self._refusals.values(), *self._since_news.values()])

    def see(self, call: ToolCall, told: str, refused: bool) -> None:
        self._refused_in_a_row = self._refused_in_a_row + 1 if refused else 0
        self._refusals[hash((call.name, call.arguments))] += refused
        # A fresh edit, or time spent waiting, is a reason to make the same call again.
        waited = (call.name in ("terminal", "execute_code") and _SLEEP.search(call.arguments)) or (
            call.name == "process" and "running for" in told
        )
        seen = hash((call.name, call.arguments, told))
        if waited or seen not in self._known:
            self._known.add(seen)
            self._since_news.clear()
        self._since_news[seen] += 1


@dataclass
class Calls:
    """Makes a turn's calls, and keeps the facts for which the model's word is not enough."""

    gate: Gate
    backends: Backends
    tools: Mapping[str, Tool]
    context: ToolContext
    listener: Listener
    judge: Judge | None
    recording: Recording
    has_model: Callable[[], bool]  # Without one, a typed command asks as in manual mode.
    conversation: str  # What the history knows it by.
    last_output: str = ""
    last_failed: bool = False
    last_action: Action | None = None  # Unless the last call did not get to run.
    _repeats: _Repeats = field(default_factory=_Repeats)
    _notes: dict[str, str] = field(default_factory=dict)
    _verifier: Verifier = field(init=False)

    def __post_init__(self) -> None:
        """A turn that was cut off still owes the user word of the writes that failed in it."""
        self._verifier = Verifier(self._absolute)
        store, caller = self.gate.store, self.context.caller
        if store.peek(history.last_turn, self.conversation) != caller.turn:
            return
        calls: Iterator[ToolCall] = iter(())
        for row in store.peek(history.turn_rows, self.conversation, caller.turn):
            if row.entry.role != "tool":
                calls = iter(row.entry.calls)
            elif (call := next(calls, None)) and row.entry.text != _TWIN:
                self._verifier.see(arguments.meant(call), row.entry.text)

    @property
    def futile(self) -> int:
        return self._repeats.worst

    @property
    def notes(self) -> list[str]:
        """What the user must be told, whatever the model says."""
        config = self.context.config
        unwritten = self._verifier.notes() if config.display.file_mutation_verifier else ()
        return [visible(mask(note, config)) for note in (*unwritten, *self._notes.values())]

    def skip_twin(self, call: ToolCall) -> Entry:
        return Entry("tool", _TWIN, call_id=call.id)

    async def make(self, name: str, call: ToolCall) -> Entry:
        call, refused = arguments.meant(call), False
        self.last_action = None
        by_a_person = call.id.startswith(REFERENCE)
        steering = NO_STEERING if by_a_person else self.context.steering
        try:
            tool, given = self._tool(call.name), await working_on([call], arguments.read, call)
            result = await self._run(name, tool, given, steering)
            text = result.text if call.name in _OPERATORS_WORDS else untrusted(result.text)
        except Held as held:
            self._verifier.see(call, str(held))
            return Entry("tool", str(held), call_id=call.id)
        except Refused as refusal:
            refused, result, text = True, ToolResult(str(refusal), failed=True), refusal.for_model
        except StoreError:
            raise
        except (GatehouseError, OSError, msgspec.MsgspecError) as error:
            text = f"ERROR: {error}"
            result = ToolResult(text, failed=True)

        text = mask(storable(text), self.context.config)
        self._verifier.see(call, text)
        if not by_a_person:
            self._repeats.see(call, text, refused)
        self.last_output = storable(result.text)
        self.last_failed = result.failed
        return Entry("tool", text, (), call.id, result.images)

    def _absolute(self, path: str) -> str:
        site = self.backends.site(self.context.workspace)
        return absolute(path, site.directory, site.user_home)

    def _tool(self, name: str) -> Tool:
        """The model may know of more: its list is as old as the conversation's prefix."""
        if name not in self.tools:
            raise ToolError(
                f"There is no tool {name[:100]!r}. Use one of: {', '.join(self.tools)}."
            )
        return self.tools[name]

    async def _run(
        self, name: str, tool: Tool, given: dict[str, Any], steering: Steering
    ) -> ToolResult:
        context = replace(self.context, call=name)
        # After a restart, what was shown on the card stands, not what would be planned now.
        earlier = self.gate.store.peek(sql.for_call, name)
        begun = earlier or self.gate.store.peek(sql.is_claimed, name)
        if not begun and await steering.holds(name):
            raise Held
        action = earlier.question.action if earlier else await tool.plan(given, context)
        if isinstance(tool, Resumable) and self.gate.store.peek(sql.is_claimed, name):
            site, why = self.backends.site(context.workspace), "It carries on after a restart."
            grant = await self.gate.admit(context.caller, action, site, why)
            with grant.run:
                return await tool.run(grant, context)
        await self.recording.expect(action)
        try:
            grant = await self.gate.grant_for(
                name,
                context.caller,
                action,
                lambda: self.backends.site(context.workspace),
                judge=self.judge,
                undo=self._undo,
                watcher=self.listener,
            )
        except Refused as refusal:
            self._note(action, refusal)
            raise
        with grant.run:
            self.listener.working(grant.action)
            async with self.recording.around(grant.action):
                if await steering.holds(name):  # A card, a review or a checkpoint takes time.
                    grant.run.end(Ending.STOPPED)
                    raise Held
                self.last_action = grant.action
                with self.gate.watchers.following(context.caller.strand, self.listener):
                    result = await tool.run(grant, context)
                if result.failed:
                    grant.run.end(Ending.FAILED)
                return result

    async def _undo(self, seen: Assessment) -> Undo:
        if not self.has_model():
            return Undo()
        return await changes.undo(
            self.gate.store, self.backends, self.context, self.recording, seen
        )

    def _note(self, action: Action, refusal: Refused) -> None:
        self.listener.refused(action, refusal)
        if refusal.outcome not in (BLOCKED, DENIED):
            excerpt = mask(action.text, self.context.config)
            excerpt = excerpt if len(excerpt) <= 200 else f"{excerpt[:200]}…"
            self._notes[action.text] = f"{refusal} ({excerpt})"
