"""Takes each client's request through the gate, and on again after a restart."""

import asyncio
import time
from typing import cast

import structlog
from msgspec import structs

from agent.meter import Meter
from agent.models.base import Entry, ModelError
from agent.models.catalog import Models
from approvals.actions import Caller, Surface
from approvals.execution import Ending
from approvals.gate import Gate
from approvals.requests import sql as requests
from approvals.requests.broker import Broker
from approvals.requests.refusals import UNKNOWN, Refused
from core.config.source import ConfigSource
from core.database import Db
from core.errors import GatehouseError, StoreError
from core.people import Chat, Conversation, Person, Role
from core.store import Store
from gateway.runtime.tasks import Tasks, cancel, for_each, retry_on_store_error
from gateway.services.approval_api import sql, tokens
from gateway.services.approval_api.describing import describe
from gateway.services.approval_api.shapes import Asked, Outcome
from gateway.services.approval_api.tokens import Token

log = structlog.get_logger()


class ClientRequests:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        tasks: Tasks,
        broker: Broker,
        gate: Gate,
        models: Models,
    ) -> None:
        self._store, self._source, self._tasks = store, source, tasks
        self._broker, self._gate, self._models = broker, gate, models
        self._in_hand: dict[str, asyncio.Task[None]] = {}

    def start(self, request_id: str, token: Token, asked: Asked) -> None:
        if request_id in self._in_hand:
            return
        work = retry_on_store_error(lambda: self._judge(request_id, token, asked))
        task = self._in_hand[request_id] = self._tasks.spawn(work)
        task.add_done_callback(lambda _: self._in_hand.pop(request_id))

    async def follow_tokens(self) -> None:
        """Take up what is pending, and withdraw it if its token has been revoked."""
        await for_each(self._store.peek(sql.pending), lambda row: self._follow_token(*row))

    async def _follow_token(self, request_id: str, token_id: str, asked: Asked) -> None:
        if token := self._store.peek(tokens.get, token_id):
            self.start(request_id, token, asked)
        else:
            await self.withdraw(request_id, "Its token was revoked.")

    async def wait(self, request_id: str, seconds: float) -> None:
        if seconds and (task := self._in_hand.get(request_id)):
            await asyncio.wait([task], timeout=seconds)

    async def withdraw(self, request_id: str, reason: str) -> None:
        if task := self._in_hand.get(request_id):
            await cancel(task)
        await self._store.write(self._settle, request_id, "cancelled", reason)

    async def _judge(self, request_id: str, token: Token, asked: Asked) -> None:
        call = _call(request_id)
        person = Person("token", f"{token.name}.{token.id}")
        conversation = Conversation(Chat(person.platform, person.id, asked.session), person.id)
        source = f"a program with the token {token.name}"
        caller = Caller(person, Role.USER, conversation, Surface.CLIENT, call, source)
        outcome, reason = "", ""
        try:
            site, action = await asyncio.to_thread(
                describe, asked, self._source.current, self._source.home
            )
            if asked.purpose:
                arguments = {**action.arguments, "purpose": asked.purpose}
                action = structs.replace(action, arguments=arguments)
            grant = await self._gate.grant_for(
                call, caller, action, lambda: site, judge=lambda *words: self._ask(person, *words)
            )
            grant.run.end(Ending.HANDED_OVER)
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
            card = self._store.peek(requests.for_call, call)
            outcome = "approved" if card else "allowed"
            reason = f"Approved by {card.decided_by}." if card else "The policy allows it."
        await self._store.write(self._settle, request_id, cast(Outcome, outcome), reason)

    async def _ask(self, person: Person, system: str, question: str) -> str:
        config = self._source.current
        model = self._models.side(config, "approval")
        if model is None:
            raise ModelError("no model is configured")
        meter = Meter(self._store, person.key, config.agent, zone=config.timezone)
        return await meter.ask(model, system, Entry("user", question))

    def _settle(self, db: Db, request_id: str, outcome: Outcome, reason: str) -> None:
        if card := requests.for_call(db, _call(request_id)):
            self._broker.cancel(db, card, reason, time.time())  # If it is still open.
        sql.settle(db, request_id, outcome, self._source.mask(reason), time.time())


def _call(request_id: str) -> str:
    return f"client-{request_id}"
