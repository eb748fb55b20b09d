"""What a command is."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from gateway.chat.invocation import Invocation


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    run: Callable[[Invocation, str], Awaitable[None]]  # Given the text after the name.
    in_turn: bool = False  # Waits behind earlier turns, and may take long. Others must be quick.
    owners_only: bool = False
    platform: str = ""  # If it exists only there.
