"""What the gateway needs from an agent, and what an agent needs from whoever is listening."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from agent.models.base import Completion, Image, ToolCall
from agent.steering import NO_STEERING, Steering
from approvals.actions import Action, Caller
from approvals.requests.refusals import Refused
from core.database import Db
from core.replies import Reply
from sandbox.checkpoints.recording import Closing


@dataclass(frozen=True)
class Prompt:
    text: str
    images: tuple[Image, ...] = ()
    call: ToolCall | None = None  # Made first, as if the model had asked for it.
    use_model: bool = True  # False shows that call's result and ends the turn.
    typed: str = ""  # The part of the text that a person wrote, where references count.
    instructions: str = ""  # Added to the system prompt, or put before an outside agent's text.
    on_usage: Callable[[Completion], None] | None = None  # Hears of each model call.
    may_call: bool = True  # False has the model answer in words alone.
    steering: Steering = NO_STEERING


class Listener(Protocol):
    """Where a turn's words go. The methods that take a connection run in its transactions."""

    def stream(self, step: int, piece: str) -> None:
        """More of an answer that is still being written. An empty piece starts it over."""

    def working(self, action: Action) -> None:
        """A tool is about to run."""

    def waiting(self, on_a_person: bool) -> None: ...

    def refused(self, action: Action, refusal: Refused) -> None: ...

    def say(self, db: Db, step: int, reply: Reply) -> None:
        """The finished words of one step, in place of whatever was streamed for it.

        A step above 0 means that a tool may have been used.
        """

    def changed(self, db: Db, closing: Closing) -> None:
        """The turn deleted or overwrote files, or was not covered. `finish` comes next."""

    def finish(self, db: Db, failed: bool) -> None:
        """The turn is over, and must not be run again."""

    async def tell(self, reply: Reply) -> None:
        """Commit a message of a tool's own, also after the turn has ended."""


class Agent(Protocol):
    async def run(self, caller: Caller, prompt: Prompt, listener: Listener) -> None:
        """Take `caller.turn` to its end. After a crash, the same call carries on with it."""

    async def reset(self, caller: Caller) -> None:
        """Drop whatever is held in memory for this conversation."""
