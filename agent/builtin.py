"""The built-in agent: what its turns share."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from agent.base import Listener, Prompt
from agent.models.base import ToolCall
from agent.models.catalog import Models
from agent.tools.base import Tool, ToolContext
from approvals.actions import Caller
from approvals.gate import Gate
from core.config.source import ConfigSource
from core.store import Store
from sandbox.backends import Backends

#: Given the user's text, it names tool calls to make before the model is first asked.
Expander = Callable[[str], Iterable[ToolCall]]


@dataclass
class BuiltinAgent:
    store: Store
    source: ConfigSource
    gate: Gate
    backends: Backends
    models: Models
    #: Each is asked at the start of every turn, so each must be quick.
    tool_sources: list[Callable[[ToolContext], Iterable[Tool]]] = field(default_factory=list)
    #: Each adds a section to the system prompt, likewise.
    instructions: list[Callable[[ToolContext], Awaitable[str]]] = field(default_factory=list)

    #: For references such as `@file:`, which then pass the gate as any other call does.
    expanders: list[Expander] = field(default_factory=list)
    #: Each is awaited before a turn's tools are listed.
    preparers: list[Callable[[Caller], Awaitable[None]]] = field(default_factory=list)
    on_reset: list[Callable[[Caller], Awaitable[None]]] = field(default_factory=list)

    def add_tools(self, *tools: Tool) -> None:
        self.tool_sources.append(lambda _: tools)

    async def run(self, caller: Caller, prompt: Prompt, listener: Listener) -> None:
        from agent.turn import Turn  # It needs this class.

        for prepare in self.preparers:
            await prepare(caller)
        await Turn(self, caller, prompt, listener).run()

    async def reset(self, caller: Caller) -> None:
        for callback in self.on_reset:
            await callback(caller)
        await self.backends.reset(caller.conversation)
