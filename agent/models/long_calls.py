"""Keeping the work on long tool calls off the event loop."""

import asyncio
from collections.abc import Callable, Iterable
from typing import TypeVar

from agent.models.base import ToolCall

T = TypeVar("T")
MAX_ON_THE_LOOP = 50_000  # Characters of arguments.


async def working_on(calls: Iterable[ToolCall], work: Callable[..., T], *arguments: object) -> T:
    """`work(*arguments)`, which parses the arguments of these calls."""
    if sum(len(call.arguments) for call in calls) <= MAX_ON_THE_LOOP:
        return work(*arguments)
    return await asyncio.to_thread(work, *arguments)
