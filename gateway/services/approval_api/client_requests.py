"""Takes each client's request through the gate, and on again after a restart."""

import asyncio
import time
from typing import TYPE_CHECKING, cast

import structlog

from agent.meter import Meter
from agent.models.base import Entry, ModelError
from approvals.actions import Caller, Surface
from approvals.requests import sql as requests
from approvals.requests.refusals import UNKNOWN, Refused
from core.database import Db
from core.errors import GatehouseError, StoreError
from core.people import Chat, Conversation, Person, Role
from gateway.runtime.tasks import cancel, retry_on_store_error
from gateway.services.approval_api import sql, tokens
from gateway.services.approval_api.describing import describe
from gateway.services.approval_api.shapes import Asked, Outcome
from gateway.services.approval_api.tokens import Token

if TYPE_CHECKING:
    from gateway.app import Gateway

log = structlog.get_logger()


class ClientRequests:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def start(self, request_id: str, token: Token, asked: Asked) -> None:
        if request_id in self._tasks:
            return
        work = retry_on_store_error(lambda: self._judge(request_id, token, asked))
        task = self._tasks[request_id] = self._gateway.tasks.spawn(work)
        task.add_done_callback(lambda _: self._tasks.pop(request_id))

    async def follow_tokens(self) -> None:
        """Take up what is pending, and withdraw it if its token has been revoked."""
        for request_id, token_id, asked in self._gateway.store.peek(sql.pending):
            token = self._gateway.store.peek(tokens.get, token_id)
            if token is None:
                await self.withdraw(request_id, "Its token was revoked.")
            else:
                self.start(request_id, token, asked)

    async def wait(self, request_id: str, seconds: float) -> None:
        if seconds and (task := self._tasks.get(request_id)):
            await asyncio.wait([task], timeout=seconds)

    async def withdraw(self, request_id: str, reason: str) -> None:
        if task := self._tasks.get(request_id):
            await cancel(task)
        await self._gateway.store.write(self._settle, request_id, "cancelled", reason)

    async def _judge(self, request_id: str, token: Token, asked: Asked) -> None:
        gateway, call = self._gateway, _call(request_id)
        person = Person("token", f"{token.name}.{token.id}")
        conversation = Conversation(Chat(person.platform, person.id, asked.session), person.id)
        source = f"a program with the token {token.name}"
        caller = Caller(person, Role.USER, conversation, Surface.CLIENT, call, source)
        outcome, reason = "", ""
        try:
            site, action = await asyncio.to_thread(
                describe, asked, gateway.source.current, gateway.source.home
            )
            await gateway.gate.grant_for(
                call, caller, action, lambda: site, judge=lambda *words: self._ask(person, *words)
            )
        except Refused as refusal:
            # Claimed just before a crash: the client has not heard, so it has not acted.
            if refusal.outcome != UNKNOWN:
                outcome, reason = refusal.outcome, refusal.why
        except StoreError:
            raise
        except GatehouseError as error:
            outcome, reason = "blocked", str(error)
        except Exception:
            log.exception("a client's request could not be judged", request=request_id)
            outcome, reason = "blocked", "The gateway could not judge this. Its log says why."
        if not outcome:
            card = gateway.store.peek(requests.for_call, call)
            outcome = "approved" if card else "allowed"
            reason = f"Approved by {card.decided_by}." if card else "The policy allows it."
        await gateway.store.write(self._settle, request_id, cast(Outcome, outcome), reason)

    async def _ask(self, person: Person, system: str, question: str) -> str:
        gateway, config = self._gateway, self._gateway.source.current
        model = gateway.models.side(config, "approval")
        if model is None:
            raise ModelError("no model is configured")
        meter = Meter(gateway.store, person.key, config.agent)
        return await meter.ask(model, system, Entry("user", question))

    def _settle(self, db: Db, request_id: str, outcome: Outcome, reason: str) -> None:
        if card := requests.for_call(db, _call(request_id)):
            self._gateway.broker.cancel(db, card, reason, time.time())  # If it is still open.
        sql.settle(db, request_id, outcome, self._gateway.mask(reason), time.time())


def _call(request_id: str) -> str:
    return f"client-{request_id}"
