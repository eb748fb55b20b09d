"""What the model is told when an action does not run. None of it names a way round."""

from approvals.actions import Kind
from approvals.requests.request import Request, State


class Refused(Exception):
    def __init__(self, outcome: str, why: str, *, with_words: bool = False) -> None:
        super().__init__(f"{outcome.upper()}: {why}")
        self.outcome, self.why = outcome, why
        self._with_words = with_words  # A person gave a reason for their no.

    @property
    def for_model(self) -> str:
        if self.outcome == UNKNOWN:
            return f"{self} Do not run it again: check what it did, and tell the user."
        instead = " If the reason asks for something else, do that." * self._with_words
        return f"{self} Do not retry it, reword it or reach the same end another way.{instead}"


BLOCKED, DENIED, UNKNOWN = "blocked", "denied", "outcome unknown"
INTERRUPTED = "The gateway stopped while this was running, so it may or may not have finished."


def refusal_for(request: Request) -> Refused:
    connection = request.question.action.kind is Kind.CONNECT
    why = {
        State.DENIED: f"{request.decided_by} said no",
        State.EXPIRED: "Nobody answered in time",
        State.UNDELIVERABLE: "Nobody could be asked",
    }.get(request.state, "The request was withdrawn")
    why += ", so nothing was sent." if connection else ", so this did not run."
    # An undeliverable request's reason names settings, so only people are shown it.
    if request.reason and request.state is not State.UNDELIVERABLE:
        why += f" Reason: {request.reason}"
    with_words = request.state is State.DENIED and bool(request.reason)
    return Refused(request.state.value, why, with_words=with_words)
