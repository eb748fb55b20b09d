"""A group of tools, with whatever they add to a turn and hold between turns."""

from collections.abc import Callable, Iterable

from agent.models.base import ToolCall
from agent.tools.base import Tool, ToolContext
from approvals.actions import Action, Caller


class Toolset:
    """As it stands, it offers the given tools to every turn. Override what a set needs besides."""

    def __init__(self, *tools: Tool) -> None:
        self._tools = tools

    async def prepare(self, caller: Caller) -> None:
        """Awaited before a turn's tools are listed."""

    def tools(self, context: ToolContext) -> Iterable[Tool]:
        """Asked at the start of every turn, so it must be quick."""
        return self._tools

    def expand(self, typed: str) -> Iterable[ToolCall]:
        """Calls that the user's own text asks for. They pass the gate as the model's do."""
        return ()

    async def sections(self, context: ToolContext) -> list[str]:
        """What to add to the system prompt."""
        return []

    async def after(
        self, action: Action, context: ToolContext, known: Callable[[str], bool]
    ) -> str:
        """Instructions to add to an action's result. `known` says if the model has some text."""
        return ""

    async def reset(self, caller: Caller) -> None:
        """Drop what is held for this conversation."""

    async def close(self) -> None:
        """The gateway is stopping."""
