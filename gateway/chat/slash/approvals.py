"""Commands that answer requests, or change what is asked."""

import asyncio
import time

from approvals.gate import Gate
from approvals.standing import grants
from core import audit
from core.config.source import ConfigSource
from core.database import Db
from core.people import Role
from core.replies import Block, Reply
from core.store import Store
from core.times import clock
from core.visible import visible_line
from gateway.cards.answers import Answers
from gateway.chat.invocation import Invocation
from gateway.chat.slash.base import Command
from gateway.runtime.tasks import retry_on_store_error

_MAX_LISTED = 40
_YOLO_ON = "⚡ YOLO mode ON: commands in this conversation run without asking, on the host too."


class ApprovalCommands:
    def __init__(self, store: Store, source: ConfigSource, gate: Gate, answers: Answers) -> None:
        self._store, self._source, self._gate = store, source, gate
        self._answers = answers

    def commands(self) -> tuple[Command, ...]:
        return (
            Command("approve", "approve a request: [id] [session|always]", self._approve),
            Command("deny", "deny a request: [id] [reason]", self._deny),
            Command("approvals", "what is waiting for an answer", self._approvals),
            Command("grants", "what may run without asking", self._grants),
            Command("revoke", "revoke a grant: id", self._revoke),
            Command(
                "yolo", "switch approval prompts off or on, here only", self._yolo, owners_only=True
            ),
        )

    async def _approve(self, call: Invocation, arguments: str) -> None:
        await self._answer(call, True, arguments)

    async def _deny(self, call: Invocation, arguments: str) -> None:
        await self._answer(call, False, arguments)

    async def _answer(self, call: Invocation, approve: bool, arguments: str) -> None:
        answers = self._answers
        await self._store.write(
            lambda db: call.finish(db, answers.command(db, call.item, approve, arguments))
        )

    async def _approvals(self, call: Invocation, _: str) -> None:
        listing = self._store.peek(self._answers.listing, call.message, "Waiting:")
        await call.reply(listing if len(listing.blocks) > 1 else "Nothing is waiting.")

    async def _yolo(self, call: Invocation, arguments: str) -> None:
        gate, caller = self._gate, call.caller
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
            elif self._source.current.approvals.mode == "off":
                text = "⚠ Commands still run without asking, because approvals.mode is off."
            call.finish(db, text)

        gate.yolo[caller.conversation.key] = False  # Off needs no record in order to take effect.
        # Retried here, since handling the message again would switch it back.
        await retry_on_store_error(lambda: self._store.write(record))
        gate.yolo[caller.conversation.key] = wanted

    async def _grants(self, call: Invocation, _: str) -> None:
        blocks = []
        visible = self._visible_grants(call)
        for grant in visible[:_MAX_LISTED]:
            facts = [grant.id, f"{grant.scope} {grant.job}".strip(), grant.place or "anywhere"]
            zone, used = self._source.current.timezone, grant.last_use
            facts += [f"by {grant.who} at {clock(grant.when, zone)}"] if grant.when else []
            facts.append(f"last used {clock(used, zone)}" if used else "never used")
            blocks += [Block("plain", ", ".join(facts)), Block("code", visible_line(grant.what))]
        if len(visible) > _MAX_LISTED:
            blocks.append(Block("plain", "`gatehouse approvals grants` lists the rest."))
        await call.reply(Reply(tuple(blocks)) if blocks else "Nothing has been granted.")

    async def _revoke(self, call: Invocation, arguments: str) -> None:
        grant_id, source = arguments.strip().lower(), self._source
        if all(grant.id != grant_id for grant in self._visible_grants(call)):
            await call.reply("No grant of yours has that id. /grants lists them.")
            return
        by, now = call.caller.person.key, time.time()
        await asyncio.to_thread(
            grants.withdraw, source.home, source.current, grant_id, by=by, now=now
        )
        await call.reply("Revoked. The next such command will ask.")

    def _visible_grants(self, call: Invocation) -> list[grants.GrantInfo]:
        key = call.caller.conversation.key
        found = self._store.peek(grants.listing, self._source.current, time.time(), key)
        return [
            each for each in found if call.caller.role is Role.OWNER or each.conversation == key
        ]
