"""A tool says what it would do, and does it only when handed a grant for exactly that."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol

from agent.base import Listener
from agent.meter import Meter
from agent.models.base import Entry, Image, Model, ToolSpec
from agent.steering import NO_STEERING, Steering
from approvals.actions import Action, Caller
from approvals.grant import Grant
from core.config.schema import Config
from core.errors import GatehouseError
from core.replies import Reply
from sandbox.base.backend import Workspace
from sandbox.checkpoints.recording import Recording


class ToolError(GatehouseError):
    """The call could not be done. The model is given the text."""


@dataclass(frozen=True)
class Whole:
    """What a turn shares with its sub-agents."""

    meter: Meter
    recording: Recording
    listener: Listener


@dataclass(frozen=True)
class ToolContext:
    caller: Caller
    workspace: Workspace
    config: Config
    #: Commit a reply to this conversation's chat. Still works after the turn has ended.
    tell: Callable[[Reply], Awaitable[None]]
    #: Put a side question to a model, within the turn's budgets: (model, system prompt, question).
    ask: Callable[[Model, str, Entry], Awaitable[str]] | None = None
    steering: Steering = NO_STEERING
    whole: Whole | None = None
    call: str = ""  # What the gate knows the call in hand by.


@dataclass(frozen=True)
class ToolResult:
    text: str  # The turn loop masks secrets in it.
    failed: bool = False
    images: tuple[Image, ...] = ()


class Tool(Protocol):
    spec: ToolSpec

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        """Check the model's arguments and describe the action. Changes nothing.

        Raises `ToolError`, or `msgspec.ValidationError` for ill-typed arguments.
        """

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        """Do the grant's action. Cancelling this ends whatever it started."""


class Resumable:
    """Marks a tool that stores its own progress, so that it is run again after a restart."""
