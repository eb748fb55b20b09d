"""`/status`."""

from agent import history
from agent.configured import ConfiguredAgent
from approvals.gate import Gate
from approvals.requests import sql as requests
from core.config.source import ConfigSource
from core.people import Role
from core.store import Store
from core.times import clock
from gateway.chat.conversations import Conversations
from gateway.chat.invocation import Invocation
from gateway.chat.slash.base import Command
from gateway.delivery.registry import AdapterRegistry
from gateway.services.health.diagnostics import Diagnostics


class StatusCommand:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        adapters: AdapterRegistry,
        gate: Gate,
        agent: ConfiguredAgent,
        conversations: Conversations,
        diagnostics: Diagnostics,
    ) -> None:
        self._store, self._source, self._adapters = store, source, adapters
        self._gate, self._agent, self._conversations = gate, agent, conversations
        self._diagnostics = diagnostics

    def commands(self) -> tuple[Command, ...]:
        return (Command("status", "the model, the sandbox and the platforms", self._status),)

    async def _status(self, call: Invocation, _: str) -> None:
        caller, config, peek = call.caller, self._source.current, self._store.peek
        key = caller.conversation.key
        chosen = peek(history.model_of, caller.conversation.history_key)
        mode = "⚠ YOLO, no prompts here" if self._gate.is_yolo(caller) else config.approvals.mode
        lines = [
            f"Model: {self._agent.model_name(chosen)}",
            f"Commands run in: {self._diagnostics.runs_in}",
            f"Files are in: {self._diagnostics.files_of(caller)}",
            f"Undo: {self._diagnostics.undo_for(caller)}",
            f"Approvals: {mode}",
            f"Here: {self._conversations.turns_ahead(caller.conversation)} turn(s) in hand, "
            f"{len(peek(requests.open_in, key))} waiting for an answer",
        ]
        if caller.conversation.shared:
            lines.append("Shared: everyone here has one history and one project folder")
        if caller.role is Role.OWNER:
            for name, status in self._adapters.statuses.items():
                alive = status.last_alive
                heard = f", last heard {clock(alive, config.timezone)}" if alive else ""
                lines.append(f"{name}: {status.state}{heard}. {status.problem}".strip())
            faults = [p.detail for p in self._diagnostics.parts.read() if p.state == "failing"]
            others = [p for p in self._diagnostics.problems() if p not in " ".join(faults)]
            lines += [f"⚠ {problem}" for problem in (*faults, *others)]
        await call.reply(self._source.mask("\n".join(lines)))
