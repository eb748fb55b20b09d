"""The built-in agent: what its turns share."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from agent.base import Listener, Prompt
from agent.models.catalog import Models
from agent.tools.toolset import Toolset
from agent.turn import Turn
from approvals.actions import Caller
from approvals.gate import Gate
from core.config.source import ConfigSource
from core.store import Store
from sandbox.backends import Backends


@dataclass(frozen=True)
class BuiltinAgent:
    store: Store
    source: ConfigSource
    gate: Gate
    backends: Backends
    models: Models
    toolsets: tuple[Toolset, ...]

    async def run(self, caller: Caller, prompt: Prompt, listener: Listener) -> None:
        for toolset in self.toolsets:
            await toolset.prepare(caller)
        parts = self.store, self.source.current, self.gate, self.backends, self.models
        await Turn(*parts, self.toolsets, caller, prompt, listener).run()

    async def reset(self, caller: Caller) -> None:
        for toolset in self.toolsets:
            await toolset.reset(caller)
        await self.backends.reset(caller.conversation)

    async def close(self) -> None:
        async with AsyncExitStack() as stack:  # So that each is closed, even if one fails.
            for toolset in self.toolsets:
                stack.push_async_callback(toolset.close)
