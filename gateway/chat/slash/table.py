"""Finds the command that a message names, and checks who may use it."""

import difflib
from collections.abc import Collection

from core.people import Role
from gateway.chat.slash import approvals, conversation, information
from gateway.chat.slash.base import Command, Invocation
from gateway.chat.slash.parsing import parse_command

#: All that may be used where a sender's identity is too weak for consent. None loosens anything.
_WITHOUT_CONSENT = ("help", "status", "whoami", "usage", "stop", "approvals", "grants", "retry")


class Slash:
    def __init__(self) -> None:
        self._commands: dict[str, Command] = {}
        self.add(*information.COMMANDS, *conversation.COMMANDS, *approvals.COMMANDS)

    @property
    def names(self) -> Collection[str]:
        return self._commands.keys()

    def add(self, *commands: Command) -> None:
        self._commands |= {command.name: command for command in commands}

    def offered(self, platform: str) -> dict[str, Command]:
        return {name: c for name, c in self._commands.items() if c.platform in ("", platform)}

    async def run_at_once(self, call: Invocation) -> bool:
        """Handle a command that need not wait its turn. False if the message is not one."""
        parsed = parse_command(call.message, self.names)
        if parsed is None:
            return False
        name, arguments = parsed
        offered = self.offered(call.message.chat.platform)
        command = offered.get(name)
        if command is None:
            close = difflib.get_close_matches(name, offered, n=1, cutoff=0.75)
            if arguments and not close:
                return False  # Such as "/tmp is full".
            await call.reply(f"There is no /{name}. Try /{close[0] if close else 'help'}.")
        elif call.message.sender.is_bot:
            await call.reply(None)
        elif not call.can_consent and name not in _WITHOUT_CONSENT:
            allowed = ", ".join(f"/{each}" for each in _WITHOUT_CONSENT)
            await call.reply(
                f"/{name} cannot be used by {call.message.chat.platform}, so nothing was done. "
                f"Use a chat for it. These work here: {allowed}."
            )
        elif command.owners_only and call.caller.role is not Role.OWNER:
            await call.reply(f"Only an owner can use /{name}.")
        elif command.in_turn:
            return False
        elif call.is_stale and not _only_restrains(name, arguments):
            await call.reply(f"Your /{name} waited too long for me to act on it. Send it again.")
        else:
            await command.run(call, arguments)
        return True

    async def run_in_turn(self, call: Invocation) -> bool:
        name, arguments = parse_command(call.message, self.names) or ("", "")
        command = self.offered(call.message.chat.platform).get(name) if name else None
        if command is None:
            return False
        if command.owners_only and call.caller.role is not Role.OWNER:
            await call.reply(f"Only an owner can use /{name}.")
        elif await call.confirm_if_stale():
            await command.run(call, arguments)
        return True


def _only_restrains(name: str, arguments: str) -> bool:
    """These are obeyed however late they come."""
    return name in ("stop", "deny") or (name, arguments.lower()) == ("yolo", "off")
