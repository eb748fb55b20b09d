"""What the sandbox asks about a relayed call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from approvals.actions import Site
from approvals.connections import Origin
from approvals.execution import Execution


@dataclass(frozen=True)
class RelayedCall:
    origin: Origin
    argv: tuple[str, ...]  # After expansion, beginning with the program's bare name.
    directory: str
    known: Mapping[str, str]  # What the arguments don't say, such as the cluster.


@dataclass(frozen=True)
class Verdict:
    allowed: bool
    why: str = ""  # Of a refusal.
    reads: bool = False  # Whether it is a listed read.
    run: Execution = field(default_factory=Execution)  # The caller ends it, if it is allowed.


class RelayPolicy(Protocol):
    async def ask(self, call: RelayedCall, site: Callable[[], Site]) -> Verdict:
        """Decide, with a card if need be. The decision is on disk first. Cancelling withdraws."""
