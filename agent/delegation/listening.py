"""What the requester's listener hears of sub-agents: their actions, but not their words."""

from dataclasses import dataclass

from agent.base import Listener
from approvals.actions import Action
from approvals.requests.refusals import Refused
from core.database import Db
from core.replies import Reply
from sandbox.checkpoints.recording import Closing


@dataclass(frozen=True)
class SubListener:
    requesters: Listener
    name: str
    #: Whether each that is still at work waits on a person. They all share it.
    waits: dict[str, bool]

    def working(self, action: Action) -> None:
        self.requesters.working(action)

    def waiting(self, on_a_person: bool) -> None:
        self.waits[self.name] = on_a_person
        self._pass_on()

    def leave(self) -> None:
        del self.waits[self.name]
        self._pass_on()

    def refused(self, action: Action, refusal: Refused) -> None:
        self.requesters.refused(action, refusal)

    async def tell(self, reply: Reply) -> None:
        await self.requesters.tell(reply)

    def stream(self, step: int, piece: str) -> None:
        """Its words are for its requester alone."""

    def say(self, db: Db, step: int, reply: Reply) -> None:
        """The same."""

    def changed(self, db: Db, closing: Closing) -> None:
        """The requester's turn reports all changes together."""

    def finish(self, db: Db, failed: bool) -> None:
        """The requester's turn goes on."""

    def _pass_on(self) -> None:
        self.requesters.waiting(bool(self.waits) and all(self.waits.values()))
