"""One tool call: plan it, pass the gate, run it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from core.redaction import mask

from agent.base import Listener
from agent.instructions import untrusted
from agent.models.base import Entry, ToolCall
from agent.tools.base import Tool, ToolContext, ToolError, ToolResult
from approvals import sql
from approvals.actions import Action
from approvals.gate import Gate, Judge
from approvals.refusals import BLOCKED, DENIED, Refused
from core.errors import GatehouseError, StoreError
from core.visible import visible
from sandbox.machine import Machine

MAX_ARGUMENTS = 4 * 1024 * 1024
_FILE_WRITERS = ("write_file", "patch")
_ARGUMENTS = msgspec.json.Decoder(dict[str, Any])


@dataclass
class Calls:
    """Makes a turn's calls, and keeps the facts for which the model's word is not enough."""

    gate: Gate
    machine: Machine
    tools: Mapping[str, Tool]
    context: ToolContext
    listener: Listener
    judge: Judge | None
    last_output: str = ""
    #: Calls in a row that were refused, or the same as the one before and with the same result.
    futile: int = 0
    _last: tuple[str, str, str] | None = None
    _notes: dict[str, str] = field(default_factory=dict)

    @property
    def notes(self) -> list[str]:
        """What the user must be told, whatever the model says."""
        return [mask(visible(note), self.context.config) for note in self._notes.values()]

    async def make(self, name: str, call: ToolCall) -> Entry:
        refused, path = False, ""
        try:
            tool, arguments = self._read(call)
            path = str(arguments.get("path", "")) if call.name in _FILE_WRITERS else ""
            result = await self._run(name, tool, arguments)
            text = untrusted(result.text)
        except Refused as refusal:
            refused, result, text = True, ToolResult(str(refusal), failed=True), refusal.for_model
        except StoreError:
            raise
        except (GatehouseError, OSError, msgspec.MsgspecError) as error:
            text = f"ERROR: {error}"
            result = ToolResult(text, failed=True)

        if path and result.failed:
            self._notes[path] = f"{path} was NOT changed. {result.text[:300]}"
        elif path:
            self._notes.pop(path, None)
        seen = (call.name, call.arguments, text)
        self.futile = self.futile + 1 if refused or seen == self._last else 1
        self._last, self.last_output = seen, result.text
        return Entry("tool", mask(text, self.context.config), (), call.id, result.images)

    def _read(self, call: ToolCall) -> tuple[Tool, dict[str, Any]]:
        if call.name not in self.tools:
            raise ToolError(f"There is no tool {call.name!r}. Use one of: {', '.join(self.tools)}.")
        if len(call.arguments) > MAX_ARGUMENTS:
            raise ToolError(f"The arguments are over {MAX_ARGUMENTS:,} characters. Send less.")
        return self.tools[call.name], _ARGUMENTS.decode(call.arguments or "{}")

    async def _run(self, name: str, tool: Tool, arguments: dict[str, Any]) -> ToolResult:
        context = self.context
        # After a restart, what was shown on the card stands, not what would be planned now.
        earlier = self.gate.store.peek(sql.for_call, name)
        action = earlier.question.action if earlier else await tool.plan(arguments, context)
        try:
            grant = await self.gate.decide(
                name,
                context.caller,
                action,
                lambda: self.machine.site(context.workspace),
                judge=self.judge,
                watcher=self.listener,
            )
        except Refused as refusal:
            self._note(action, refusal)
            raise
        self.listener.working(grant.action)
        return await tool.run(grant, context)

    def _note(self, action: Action, refusal: Refused) -> None:
        self.listener.refused(action, refusal)
        if refusal.outcome not in (BLOCKED, DENIED):
            excerpt = mask(action.text, self.context.config)
            excerpt = excerpt if len(excerpt) <= 200 else f"{excerpt[:200]}…"
            self._notes[action.text] = f"{refusal} ({excerpt})"
