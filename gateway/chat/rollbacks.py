"""A confirmed rollback: through the gate, into the audit log, and to the model's notice."""

import asyncio
import time

from agent import changes
from approvals.actions import Action, Caller, Kind
from approvals.execution import Ending
from approvals.gate import Gate
from approvals.watching import Watcher
from core import audit
from core.database import Db
from core.store import Store
from core.visible import visible_line
from sandbox.backends import Backends
from sandbox.checkpoints.entries import Scope
from sandbox.checkpoints.reports import Rollback
from sandbox.checkpoints.turns import Order


class Rollbacks:
    def __init__(self, store: Store, gate: Gate, backends: Backends) -> None:
        self._store, self._gate, self._backends = store, gate, backends

    async def carry_out(
        self,
        caller: Caller,
        scope: Scope,
        number: int,
        order: Order,
        watcher: Watcher | None = None,
    ) -> Rollback:
        """Raises `Refused`, also if this turn has had its rollback. /stop does not cut it short."""
        backends = self._backends
        workspace = backends.workspace(caller.conversation, caller.role)
        text = f"roll back turn {number} in {visible_line(order.path or scope.workspace)}"
        action = Action(Kind.WRITE, "rollback", text, arguments={"order": list(order)})
        grant = await self._gate.grant_for(
            call_name(caller), caller, action, lambda: backends.site(workspace), watcher=watcher
        )

        async def restore() -> Rollback:
            with grant.run:
                done = await backends.checkpoints.roll_back(grant, scope, caller.person.label)
                grant.run.end(Ending.FAILED if done.failed else Ending.DONE)
            await self._store.write(record, done, caller.person.key, caller.conversation.key)
            return done

        return await asyncio.shield(backends.checkpoints.spawn(restore()))


def call_name(caller: Caller) -> str:
    return f"{caller.turn}/rollback"


def record(db: Db, done: Rollback, person: str, conversation: str = "") -> None:
    audit.record(
        db,
        "rollback",
        now=time.time(),
        person=person,
        conversation=conversation,
        subject=f"turn {done.turn.number}",
        outcome="failed" if done.failed else "restored",
        details={
            "restored": done.restored.total,
            "left": done.left.total,
            "as_turn": done.number,
            "undoes": done.turn.about.turn,
        },
    )
    changes.note_rollback(db, done, conversation)
