"""A question put to a person, and every move that it can make."""

from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct

from approvals.actions import Action, Caller
from approvals.card_facts import Fact

SHORT_ID = 6
#: An approval at the last second may still start this much later, but no later.
CLAIM_GRACE_SECONDS = 60
CLOCK_SLACK_SECONDS = 30


class State(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    CLAIMED = "claimed"
    DENIED = "denied"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    UNDELIVERABLE = "undeliverable"


def may_move(was: State, to: State) -> bool:
    """The state table. Every other state is final."""
    return (was, to) in {
        (State.PENDING, State.APPROVED),
        (State.PENDING, State.DENIED),
        (State.PENDING, State.EXPIRED),
        (State.PENDING, State.CANCELLED),
        (State.PENDING, State.UNDELIVERABLE),
        (State.APPROVED, State.CLAIMED),
        (State.APPROVED, State.EXPIRED),
        (State.APPROVED, State.CANCELLED),
    }


class Choice(StrEnum):
    """Narrowest first."""

    DENY = "deny"
    ONCE = "once"
    SESSION = "session"
    ALWAYS = "always"


class Question(Struct, frozen=True, omit_defaults=True):
    """Everything that a card shows. It never changes once asked."""

    caller: Caller
    action: Action
    reasons: tuple[str, ...] = ()
    backend: str = ""
    session: str = ""  # What Session would cover. Empty if it is not offered.
    always: str = ""
    facts: tuple[Fact, ...] = ()

    def offers(self, choice: Choice) -> bool:
        return bool({Choice.SESSION: self.session, Choice.ALWAYS: self.always}.get(choice, True))


@dataclass(frozen=True)
class Request:
    id: str
    call: str
    question: Question
    state: State
    created_at: float
    deadline: float
    decided_at: float = 0
    decided_by: str = ""
    choice: Choice | None = None
    reason: str = ""
    entry: str = ""  # The key of what Always adds to `command_allowlist`.

    @property
    def short_id(self) -> str:
        return self.id[:SHORT_ID]

    def overdue(self, now: float) -> bool:
        # Once the clock has been set back, nobody knows how long this has been open.
        if now < self.created_at - CLOCK_SLACK_SECONDS:
            return self.state in (State.PENDING, State.APPROVED)
        if self.state is State.APPROVED:
            return now >= max(self.deadline, self.decided_at + CLAIM_GRACE_SECONDS)
        return self.state is State.PENDING and now >= self.deadline


@dataclass(frozen=True)
class Vote:
    approver: str  # One person, however many accounts they have.
    account: str  # The one that they answered from.
    label: str
    choice: Choice
