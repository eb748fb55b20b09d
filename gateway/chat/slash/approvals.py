"""Commands that answer requests, or change what is asked."""

import asyncio
import time

from approvals.standing import grants
from core import audit
from core.database import Db
from core.people import Role
from core.replies import Block, Reply
from core.visible import visible_line
from gateway.cards.card_text import clock
from gateway.chat.slash.base import Command, Invocation
from gateway.runtime.tasks import retry_on_store_error

_MAX_LISTED = 40
_YOLO_ON = "⚡ YOLO mode ON: commands in this conversation run without asking, on the host too."


async def _approve(call: Invocation, arguments: str) -> None:
    await _answer(call, True, arguments)


async def _deny(call: Invocation, arguments: str) -> None:
    await _answer(call, False, arguments)


async def _answer(call: Invocation, approve: bool, arguments: str) -> None:
    answers = call.gateway.answers
    await call.gateway.store.write(
        lambda db: call.finish(db, answers.command(db, call.item, approve, arguments))
    )


async def _approvals(call: Invocation, _: str) -> None:
    gateway = call.gateway
    listing = gateway.store.peek(gateway.answers.listing, call.message, "Waiting:")
    await call.reply(listing if len(listing.blocks) > 1 else "Nothing is waiting.")


async def _yolo(call: Invocation, arguments: str) -> None:
    gate, caller = call.gateway.gate, call.caller
    wanted = {"": not gate.is_yolo(caller), "on": True, "off": False}.get(arguments.lower())
    if wanted is None:
        await call.reply("Write /yolo to switch, or /yolo on, or /yolo off.")
        return

    def record(db: Db) -> None:
        person, conversation = caller.person.key, caller.conversation.key
        state = "on" if wanted else "off"
        audit.record(
            db, "yolo", now=time.time(), person=person, conversation=conversation, outcome=state
        )
        text = "⚠ YOLO mode OFF: dangerous commands need approval again."
        if wanted:
            text = _YOLO_ON
        elif call.gateway.source.current.approvals.mode == "off":
            text = "⚠ Commands still run without asking, because approvals.mode is off."
        call.finish(db, text)

    gate.yolo[caller.conversation.key] = False  # Off needs no record in order to take effect.
    # Retried here, since handling the message again would switch it back.
    await retry_on_store_error(lambda: call.gateway.store.write(record))
    gate.yolo[caller.conversation.key] = wanted


async def _grants(call: Invocation, _: str) -> None:
    blocks = []
    visible = _visible_grants(call)
    for grant in visible[:_MAX_LISTED]:
        facts = [grant.id, f"{grant.scope} {grant.job}".strip(), grant.place or "anywhere"]
        facts += [f"by {grant.who} at {clock(grant.when)}"] if grant.when else []
        facts.append(f"last used {clock(grant.last_use)}" if grant.last_use else "never used")
        blocks += [Block("plain", ", ".join(facts)), Block("code", visible_line(grant.what))]
    if len(visible) > _MAX_LISTED:
        blocks.append(Block("plain", "`gatehouse approvals grants` lists the rest."))
    await call.reply(Reply(tuple(blocks)) if blocks else "Nothing has been granted.")


async def _revoke(call: Invocation, arguments: str) -> None:
    grant_id, source = arguments.strip().lower(), call.gateway.source
    if all(grant.id != grant_id for grant in _visible_grants(call)):
        await call.reply("No grant of yours has that id. /grants lists them.")
        return
    by, now = call.caller.person.key, time.time()
    await asyncio.to_thread(grants.withdraw, source.home, source.current, grant_id, by=by, now=now)
    await call.reply("Revoked. The next such command will ask.")


def _visible_grants(call: Invocation) -> list[grants.GrantInfo]:
    gateway, key = call.gateway, call.caller.conversation.key
    found = gateway.store.peek(grants.listing, gateway.source.current, time.time(), key)
    return [each for each in found if call.caller.role is Role.OWNER or each.conversation == key]


COMMANDS = (
    Command("approve", "approve a request: [id] [session|always]", _approve),
    Command("deny", "deny a request: [id] [reason]", _deny),
    Command("approvals", "what is waiting for an answer", _approvals),
    Command("grants", "what may run without asking", _grants),
    Command("revoke", "revoke a grant: id", _revoke),
    Command("yolo", "switch approval prompts off or on, here only", _yolo, owners_only=True),
)
