"""What the network gate asks about a connection, and what it reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from approvals.actions import Action, Caller, Finding
from core.clock import Clock
from core.host_patterns import with_port


@dataclass(frozen=True, eq=False)
class Origin:
    """One run of a command, a program or an outside agent. Equal only to itself."""

    action: Action
    caller: Caller
    clock: Clock = field(default_factory=Clock)  # Pause it for as long as a card is open.
    servers: tuple[str, ...] = ()  # A relayed program's own, written as in `allowed_hosts`.

    @property
    def in_background(self) -> bool:
        """Whether its turn goes on without it."""
        arguments = self.action.arguments
        return bool(arguments.get("background")) and not arguments.get("within_turn")


class Reach(StrEnum):
    PUBLIC = "public"  # Or a name that has not been looked up yet.
    PRIVATE = "private"
    LOOPBACK = "loopback"  # This machine, by any of its addresses.


@dataclass(frozen=True)
class Attempt:
    """A connection that a command wants, or one request on it that would carry secrets."""

    origin: Origin
    host: str  # Canonical: a name, a bare address or `host.internal`.
    port: int
    reach: Reach = Reach.PUBLIC
    address: str = field(default="", compare=False)  # Where a name leads, if that is not public.
    secrets: tuple[str, ...] = ()  # Their names. Only a request has these, a method and a path.
    method: str = ""
    path: str = ""  # With its query. The command chose it, so it is not to be trusted.

    @property
    def target(self) -> str:
        return with_port(self.host, self.port)

    @property
    def label(self) -> str:
        """What a yes would cover."""
        request = f" with {', '.join(self.secrets)}: {self.method} {self.path}"
        return self.target + request * bool(self.secrets)


@dataclass(frozen=True)
class Answer:
    allowed: bool
    why: str = ""  # For a refusal: words for the model, which the host's name is put before.
    waited: bool = False  # Whether a card held it up.


class ConnectionPolicy(Protocol):
    async def ask(self, attempt: Attempt) -> Answer:
        """Decide, with a card if need be. Raising counts as a refusal.

        It is called for every connection, before its name is looked up, and once more if the name
        leads to a private or loopback address. It is called for a request with secrets unless
        that is a GET or HEAD. It is cancelled if the command is stopped, but not if the client
        merely gives up.
        """

    async def allows(self, attempt: Attempt) -> bool:
        """Whether `ask` would say yes without a card. Open connections are checked by this."""

    def expect_again(self, origin: Origin, missed: Sequence[Attempt]) -> None:
        """The yes to these came too late for the command, so the model is told to run it again."""

    async def blocked(self, attempt: Attempt, finding: Finding) -> None:
        """The proxy has refused or cut this by itself, as it does in every mode."""

    async def finished(self, attempt: Attempt, sent: int, received: int) -> None:
        """An allowed connection has ended, after so many bytes to and from the host."""
