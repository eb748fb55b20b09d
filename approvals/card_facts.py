"""What a card says besides the action and the rules. No decision rests on any of it."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from approvals.actions import Action, Caller


class Fact(Struct, frozen=True, omit_defaults=True):
    label: str  # Always the gateway's own words, so that no text can pose as another fact.
    text: str  # One short line.
    body: str = ""  # A script, a diff or a list, which follows the buttons.
    missing: bool = False  # Then `text` says why.
    quoted: bool = False  # Someone said it, and nothing has checked it.
    for_others: bool = False  # The requester's own words, which they need not be shown.

    @property
    def summary(self) -> str:
        return f"not known, because {self.text}" if self.missing else self.text

    @property
    def line(self) -> str:
        return f"{self.label}: {self.summary}"


#: Given the call's name, who asks and for what. It returns within a fixed time, and never raises.
Gather = Callable[[str, Caller, Action], Awaitable[Sequence[Fact]]]
