"""The two ways to run a gateway in the foreground: as the daemon, or for one chat."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from agent.models.catalog import NO_MODEL
from approvals.actions import Caller, Surface
from core.config.source import ConfigSource
from core.home import Home
from core.people import Chat, Conversation, Person, Role
from gateway.app import Gateway
from gateway.runtime import lock, signals

if TYPE_CHECKING:
    from adapters.terminal import TerminalAdapter

YOLO_BANNER = "⚠ YOLO mode — all approval prompts bypassed"
#: True for a gateway that shares its process with other profiles.
SHARED = ContextVar("shared", default=False)


async def run(source: ConfigSource, *, daemon: bool, chat: bool, yolo: bool = False) -> None:
    """Serve until a signal or, with a chat, until that ends."""
    with ExitStack() as stack:
        if daemon:
            stack.enter_context(lock.hold(lock.gateway_lock(source.home)))
        gateway = Gateway(source, daemon=daemon)
        signals.on_stop(gateway.stop)
        if chat:
            await _with_terminal(gateway, stack.enter_context(_seat(source.home)), yolo)
        else:
            async with gateway.running():
                await gateway.stopping.wait()


def terminal_caller(seat: str, surface: Surface = Surface.CHAT) -> Caller:
    conversation = Conversation(Chat("terminal", seat), seat)
    return Caller(Person("terminal", seat), Role.OWNER, conversation, surface, secrets.token_hex(8))


async def _with_terminal(gateway: Gateway, seat: str, yolo: bool) -> None:
    from adapters.terminal import TerminalAdapter

    caller = terminal_caller(seat)
    if yolo:
        gateway.gate.yolo[caller.conversation.key] = True

    def status() -> str:
        mark = "⚠ YOLO | " if _unasked(gateway, caller) else ""
        return f"{mark}{gateway.backends.description} | /help"

    terminal = TerminalAdapter(seat, status=status)
    link = gateway.platforms.add(terminal, only_chat=seat)
    gateway.announce = terminal.announce
    async with gateway.running():
        _banner(gateway, terminal, caller)
        await gateway.store.write(gateway.copies.show_again, caller.person)
        assert link.task is not None
        # Piped input that runs out must not take the platforms down with it.
        serves_others = any(each.settings for each in gateway.platforms.links.values())
        if os.isatty(0) or not serves_others:
            link.task.add_done_callback(lambda _: gateway.stop())
        await gateway.stopping.wait()


def _unasked(gateway: Gateway, caller: Caller) -> bool:
    return gateway.gate.is_yolo(caller) or gateway.source.current.approvals.mode == "off"


def _banner(gateway: Gateway, terminal: "TerminalAdapter", caller: Caller) -> None:
    terminal.announce(f"gatehouse, home {gateway.source.home.path}")
    terminal.announce(f"Commands run in: {gateway.backends.description}")
    model = gateway.model_name()
    terminal.announce(NO_MODEL if model == "none" else f"Model: {model}")
    if gateway.daemon:
        others = [name for name, link in gateway.platforms.links.items() if link.settings]
        hint = f"none. Put TELEGRAM_BOT_TOKEN in {gateway.source.home.env} to add Telegram."
        terminal.announce(f"Platforms: {', '.join(others) or hint}")
    for line in gateway.banner:
        terminal.announce(line)
    for warning in dict.fromkeys([*gateway.warnings(), *gateway.problems()]):
        terminal.announce(f"Warning: {warning}", wakeup=warning in gateway.backends.warnings)
    if _unasked(gateway, caller):
        terminal.announce(YOLO_BANNER, wakeup=True)
    terminal.announce("Type a message, ! and a shell command, or /help.")


@contextmanager
def _seat(home: Home) -> Iterator[str]:
    """Each open terminal is a conversation of its own. The first finds its history again."""
    number = 1
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(lock.hold(home.path / f"terminal-{number}.lock"))
                break
            except lock.Locked:
                number += 1
        yield "local" if number == 1 else f"local-{number}"
