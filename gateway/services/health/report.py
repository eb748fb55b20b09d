"""What a gateway says of itself."""

from typing import Literal

from msgspec import Struct

DATABASE, DISK, SANDBOX, GATE, LOOPS = "database", "disk", "sandbox", "network gate", "loops"
RECEIVING, SENDING = "receiving", "sending"  # Each ends the name of one part for each platform.


class Part(Struct, frozen=True):
    """One thing that answering a message needs."""

    name: str
    state: Literal["ok", "degraded", "failing"] = "ok"
    cause: str = ""  # A few fixed words, which anyone may see.
    detail: str = ""  # For the operator: the whole cause, and what to do.
    since: float = 0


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
    parts: list[Part] = []
    taken_at: float = 0
    #: Of the event loop, since the start.
    longest_stall: float = 0
    long_stalls: int = 0

    @property
    def faults(self) -> list[str]:
        """Why a message sent now might go unanswered."""
        found = ["The gateway is stopping."] * self.stopping
        return found + [part.detail for part in self.parts if part.state == "failing"]

    @property
    def is_receiving(self) -> bool:
        """Whether a message sent now is taken in, whatever then becomes of it."""
        connected = all(each.state == "connected" for each in self.platforms.values())
        return connected and not (self.stopping or self.store_fault)

    @property
    def other_problems(self) -> list[str]:
        """Those that no part tells of."""
        return [text for text in self.problems if not any(text in p.detail for p in self.parts)]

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
