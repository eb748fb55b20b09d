"""Finds the command that a message names, and checks who may use it."""

import difflib
from collections.abc import Collection, Iterable

from core.events import Message
from core.people import Role
from gateway.chat.confirmations import Confirmations
from gateway.chat.invocation import Invocation
from gateway.chat.slash.base import Command
from gateway.chat.slash.parsing import parse_command

#: All that may be used where a sender's identity is too weak for consent. None loosens anything.
_WITHOUT_CONSENT: tuple[str, ...] = (
    "help",
    "status",
    "whoami",
    "usage",
    "stop",
    "approvals",
    "grants",
    "retry",
)
_WITHOUT_CONSENT += ("changes", "rollback")  # A rollback confirms in a way of its own.


class CommandTable:
    def __init__(self, confirmations: Confirmations, commands: Iterable[Command]) -> None:
        self._confirmations = confirmations
        everything = (Command("help", "list the commands", self._help), *commands)
        self._commands = {command.name: command for command in everything}

    @property
    def names(self) -> Collection[str]:
        return self._commands.keys()

    def is_command(self, message: Message) -> bool:
        name, _ = parse_command(message, self.names) or ("", "")
        return name in self.names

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
        elif await self._confirmations.confirm_if_stale(call):
            await command.run(call, arguments)
        return True

    async def _help(self, call: Invocation, _: str) -> None:
        lines = [
            f"{call.limits.command_prefix}{command.name}: {command.help}"
            for command in self.offered(call.message.chat.platform).values()
            if call.caller.role is Role.OWNER or not command.owners_only
        ]
        lines.append("! COMMAND: run a shell command yourself, through the same gate")
        await call.reply("\n".join(lines))


def _only_restrains(name: str, arguments: str) -> bool:
    """These are obeyed however late they come."""
    return name in ("stop", "deny") or (name in ("yolo", "share") and arguments.lower() == "off")
