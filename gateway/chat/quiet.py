"""A listener for turns that nobody watches as they run."""

from dataclasses import dataclass, field

from approvals.actions import Action
from approvals.requests.refusals import Refused
from core.database import Db
from core.replies import Reply
from sandbox.checkpoints.recording import Closing


@dataclass
class QuietListener:
    """Keeps only how the turn ended. Override `finish` to commit that along with it."""

    last: Reply = field(default_factory=Reply)
    failed: bool = False
    closing: Closing | None = None
    refusals: list[tuple[Action, Refused]] = field(default_factory=list)
    told: list[Reply] = field(default_factory=list)

    def stream(self, step: int, piece: str) -> None:
        return

    def working(self, action: Action) -> None:
        return

    def waiting(self, on_a_person: bool) -> None:
        return

    def refused(self, action: Action, refusal: Refused) -> None:
        self.refusals.append((action, refusal))

    def say(self, db: Db, step: int, reply: Reply) -> None:
        self.last = reply

    def changed(self, db: Db, closing: Closing) -> None:
        self.closing = closing

    def finish(self, db: Db, failed: bool) -> None:
        self.failed = failed

    async def tell(self, reply: Reply) -> None:
        self.told.append(reply)
