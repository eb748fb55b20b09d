"""What a command is."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from core.people import Role
from gateway.chat.invocation import Invocation


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    run: Callable[[Invocation, str], Awaitable[None]]  # Given the text after the name.
    in_turn: bool = False  # Waits behind earlier turns, and may take long. Others must be quick.
    owners_only: bool = False
    platform: str = ""  # If it exists only there.


async def kept_for_owners(call: Invocation, deed: str) -> bool:
    """Refuse others what would change a shared conversation for everyone. True if it did."""
    if not call.message.shared or call.caller.role is Role.OWNER:
        return False
    await call.reply(f"This conversation is shared, so only an owner can {deed}.")
    return True
