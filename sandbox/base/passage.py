"""How one program meets the network."""

from collections.abc import Mapping

from approvals.actions import Caller
from core.clock import Clock


class Passage:
    """This one leaves all to the settings. The network gate's does the rest."""

    def __init__(self, *, opened: bool = False) -> None:
        self.opened = opened  # A card has given it the whole network.
        self.clock = Clock()
        self.namespace: tuple[str, ...] = ()  # Words that start a program in the gate's.
        self.files: dict[str, str] = {}  # Path in the sandbox -> the file to show there.

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        return dict(env)

    def started(self, pid: int) -> None:
        """All of its processes lie below this one."""

    async def renew(self, caller: Caller, clock: Clock) -> None:
        """For a program that outlasts a turn. Its notes, any Once and what rested on it end."""

    @property
    def notes(self) -> str:
        """For the model: what became of the connections that did not go through."""
        return ""

    async def settle(self) -> None:
        """It has ended by itself. Wait for the answers to its open cards."""

    def leave(self, *, stopped: bool) -> None:
        """Call it once, whatever has become of the program."""
