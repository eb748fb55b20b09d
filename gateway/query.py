"""`chat -q`: one turn, with nobody there to answer a card."""

import asyncio
import secrets

from agent.base import Prompt
from approvals.actions import Surface
from core.config.source import ConfigSource
from core.errors import GatehouseError
from core.replies import Reply
from gateway.app import Gateway
from gateway.chat.quiet import QuietListener
from gateway.chat.turns import shell_prompt
from gateway.foreground import terminal_caller
from gateway.runtime import signals


async def query(source: ConfigSource, text: str, *, yolo: bool) -> tuple[Reply, bool]:
    """Returns the last words, and whether the turn did all that it set out to."""
    caller = terminal_caller(f"query-{secrets.token_hex(4)}", Surface.SINGLE_QUERY)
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
    return Reply(blocks), not (listener.failed or listener.refusals)
