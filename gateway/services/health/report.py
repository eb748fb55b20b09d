"""What a gateway says of itself."""

from msgspec import Struct


class PlatformHealth(Struct, frozen=True):
    state: str  # Only `connected` is receiving. `failed` needs the operator.
    last_round_trip: float | None
    problem: str
    #: Faults of the last few minutes. Two pollers on one token each look well between them.
    recent_faults: tuple[str, ...] = ()


class Counts(Struct, frozen=True):
    inbox: int = 0
    outbox: int = 0
    open_approvals: int = 0
    recent_crashes: int = 0
    #: The audit log's entries, by event and then by outcome.
    decisions: dict[str, dict[str, int]] = {}
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Health(Struct, frozen=True):
    """Its text is for the operator alone: it can name files and settings."""

    pid: int
    uid: int
    started_at: float
    stopping: bool
    tasks: int
    model: str
    runs_in: str
    platforms: dict[str, PlatformHealth]
    counts: Counts
    store_fault: str
    problems: list[str]
    #: Through the network gate since the start, by direction.
    network_bytes: dict[str, int] = {}

    @property
    def faults(self) -> list[str]:
        """Why a message sent now might go unanswered."""
        found = ["The gateway is stopping."] * self.stopping
        found += filter(None, [self.store_fault])
        return found + [
            f"{name} is not receiving ({each.state}). {each.problem}".strip()
            for name, each in self.platforms.items()
            if each.state != "connected"
        ]

    @property
    def platform_warnings(self) -> list[str]:
        return [
            f"{name}, lately: {text}"
            for name, each in self.platforms.items()
            for text in dict.fromkeys((*each.recent_faults, each.problem))
            if text and (each.state == "connected" or text != each.problem)
        ]

    @property
    def ready(self) -> bool:
        return not self.faults
