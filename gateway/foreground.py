"""The ways to run a gateway in the foreground: as the daemon, for a chat, or for one query."""

import asyncio
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from agent.base import Prompt
from agent.models.catalog import NO_MODEL
from approvals.actions import Caller, Surface
from core.config.source import ConfigSource
from core.errors import GatehouseError
from core.home import Home
from core.people import Chat, Conversation, Person, Role
from core.replies import Reply
from gateway.app import Gateway
from gateway.chat.quiet import QuietListener
from gateway.chat.turns import shell_prompt
from gateway.runtime import lock, signals
from gateway.services.console import links

if TYPE_CHECKING:
    from adapters.terminal import TerminalAdapter

YOLO_BANNER = "⚠ YOLO mode — all approval prompts bypassed"


async def run(source: ConfigSource, *, daemon: bool, chat: bool, yolo: bool = False) -> None:
    """Serve until a signal or, with a chat, until that ends."""
    with ExitStack() as stack:
        if daemon:
            stack.enter_context(lock.hold(lock.gateway_lock(source.home)))
        if chat:
            await _with_terminal(source, stack.enter_context(_seat(source.home)), daemon, yolo)
            return
        gateway = Gateway(source, daemon=daemon)
        signals.on_stop(gateway.lifetime.stop)
        async with gateway.running():
            await gateway.lifetime.stopping.wait()


async def query(source: ConfigSource, text: str, *, yolo: bool) -> tuple[Reply, str, bool]:
    """One turn, with nobody there to answer a card.

    Returns the last words, the closing line, and whether the turn did all that it set out to.
    """
    caller = _terminal_caller(f"query-{secrets.token_hex(4)}", Surface.SINGLE_QUERY)
    gateway, listener = Gateway(source, daemon=False), QuietListener()
    if yolo:
        gateway.gate.yolo[caller.conversation.key] = True
    async with gateway.running():
        prompt = shell_prompt(text, caller.turn) or Prompt(text, typed=text)
        turn = gateway.tasks.spawn(gateway.agent.run(caller, prompt, listener))
        signals.on_stop(turn.cancel)
        await asyncio.wait([turn])
    if turn.cancelled():
        raise GatehouseError("Stopped.")
    turn.result()
    blocks = (*(block for each in listener.told for block in each.blocks), *listener.last.blocks)
    changes = listener.closing.for_a_shell() if listener.closing else ""
    return Reply(blocks), changes, not (listener.failed or listener.refusals)


def _terminal_caller(seat: str, surface: Surface = Surface.CHAT) -> Caller:
    conversation = Conversation(Chat("terminal", seat), seat)
    return Caller(Person("terminal", seat), Role.OWNER, conversation, surface, secrets.token_hex(8))


async def _with_terminal(source: ConfigSource, seat: str, daemon: bool, yolo: bool) -> None:
    from adapters.terminal import TerminalAdapter

    def status() -> str:
        mark = "⚠ YOLO | " if _unasked(gateway, caller) else ""
        return f"{mark}{gateway.backends.description} | /help"

    caller, terminal = _terminal_caller(seat), TerminalAdapter(seat, status=status)
    gateway = Gateway(source, daemon=daemon, announce=terminal.announce)
    signals.on_stop(gateway.lifetime.stop)
    if yolo:
        gateway.gate.yolo[caller.conversation.key] = True
    runner = gateway.platforms.add_local(terminal, seat)
    async with gateway.running():
        await _banner(gateway, terminal, caller)
        await gateway.store.write(gateway.cards.show_again, caller.person)
        assert runner.task is not None
        # Piped input that runs out must not take the platforms down with it.
        if os.isatty(0) or not gateway.adapters.statuses:
            runner.task.add_done_callback(lambda _: gateway.lifetime.stop())
        await gateway.lifetime.stopping.wait()


def _unasked(gateway: Gateway, caller: Caller) -> bool:
    return gateway.gate.is_yolo(caller) or gateway.source.current.approvals.mode == "off"


async def _banner(gateway: Gateway, terminal: "TerminalAdapter", caller: Caller) -> None:
    home, settings = gateway.source.home, gateway.source.current.gateway
    model = gateway.agent.model_name()
    lines = [
        f"gatehouse, home {home.path}",
        f"Commands run in: {gateway.backends.description}",
        NO_MODEL if model == "none" else f"Model: {model}",
    ]
    if gateway.services:
        hint = f"none. Put TELEGRAM_BOT_TOKEN in {home.env} to add Telegram."
        lines.append(f"Platforms: {', '.join(gateway.adapters.statuses) or hint}")
        if settings.console:
            lines.append(await links.offer(gateway.store, settings, gateway.http.url))
    for line in lines:
        terminal.announce(line)
    diagnostics = gateway.diagnostics
    for warning in dict.fromkeys([*await diagnostics.warnings(), *diagnostics.problems()]):
        terminal.announce(f"Warning: {warning}", alarm=warning in gateway.backends.warnings)
    if _unasked(gateway, caller):
        terminal.announce(YOLO_BANNER, alarm=True)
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
