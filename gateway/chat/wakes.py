"""When a background command ends, or a restart has cut it off, its agent is woken with the news.

The news is a message in the inbox, in the requester's name. So it waits its turn, is authorized
afresh, counts against their budgets, and survives a crash as their own messages do.
"""

import time
from collections.abc import Callable

import msgspec

from agent import changes, history
from agent.instructions import untrusted
from approvals.actions import Caller, Surface
from core.config.source import ConfigSource
from core.database import Db
from core.errors import StoreError
from core.events import Message
from core.replies import Block, Reply
from core.store import Store
from gateway.access.authorization import authorize
from gateway.chat.invocation import Invocation
from gateway.delivery import inbox
from gateway.delivery.inbox import Inbox
from gateway.delivery.outbox import Outbox
from gateway.delivery.registry import AdapterRegistry
from gateway.runtime.tasks import Tasks, retry_on_store_error
from sandbox.processes import Job, Ledger, Tell

#: How many characters of its output the model is woken with. `process` reads the rest.
WAKE_CHARACTERS = 4000
#: The record of a command whose chat no process has served for this long is dropped.
_FORGET_SECONDS = 30 * 86400
_CARRY_ON = "Carry on with the work that it was part of, and tell the user how it went."
_CUT_OFF = "was cut off by a restart of the gateway, and has not been run again."
_CHECK = (
    "Its output is lost, and part of its work may be done. Tell the user, and do not run it "
    "again unless they ask."
)


class Wakes(Ledger):
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        tasks: Tasks,
        adapters: AdapterRegistry,
        inbox: Inbox,
        outbox: Outbox,
    ) -> None:
        super().__init__()
        self._store, self._source, self._tasks = store, source, tasks
        self._adapters, self._inbox, self._outbox = adapters, inbox, outbox
        self._own: set[int] = set()  # Begun by this process, and still on record.

    async def began(self, caller: Caller, command: str) -> int:
        def record(db: Db) -> int:
            row = db.execute(
                "INSERT INTO background (caller, command, started_at) VALUES (?, ?, ?)",
                (msgspec.json.encode(caller), command, time.time()),
            )
            self._own.add(id := row.lastrowid or 0)
            return id

        return await self._store.write(record)

    async def ended(self, job: Job, output: str, tell: Tell) -> None:
        if job.caller.surface is not Surface.CHAT:  # A run gives one answer, or stays silent.
            await self.dropped(job.id)
            return
        facts = untrusted(f"$ {job.command}\n{output[-WAKE_CHARACTERS:]}")
        news = f"Background command {job.id} ended: {job.ending}\n{facts}\n{_CARRY_ON}"

        def record(db: Db) -> None:
            self._tell(db, job.id, job.caller, job.report(output), news)

        await self._close(job.id, record)

    async def dropped(self, id: int) -> None:
        await self._close(id, lambda db: None)

    async def seen(self, job: Job, by: Caller) -> None:
        await self._store.write(inbox.withdraw_wake, by.conversation.chat, _key(job.id), by.turn)

    def tell_of_the_cut_off(self, db: Db) -> None:
        """For the chats that this process serves. Another may be running the other commands."""
        for id, stored, command, started_at in db.execute("SELECT * FROM background").fetchall():
            caller = msgspec.json.decode(stored, type=Caller)
            if id in self._own:
                continue
            if caller.surface is Surface.CHAT and self._adapters.adapter_for(
                caller.conversation.chat
            ):
                title = f"Background command {id} {_CUT_OFF}"
                report = Reply((Block("plain", title), Block("code", f"$ {command}")))
                self._tell(db, id, caller, report, f"{title}\n{untrusted(command)}\n{_CHECK}")
                _forget(db, id)
            elif started_at < time.time() - _FORGET_SECONDS:
                _forget(db, id)

    async def admit(self, call: Invocation) -> bool:
        """Whether this news begins a turn. If not, it is finished."""
        return await self._store.write(self._admit, call)

    async def count_afresh(self, call: Invocation) -> None:
        """Its sender has spoken."""
        if not call.message.sender.is_bot and self._store.peek(_wakes, call.caller):
            query = "DELETE FROM wakes WHERE conversation = ? AND person = ?"
            await self._store.write(lambda db: db.execute(query, _whose(call.caller)).rowcount)

    def _admit(self, db: Db, call: Invocation) -> bool:
        caller, limit = call.caller, self._source.current.agent.max_wakes
        key, so_far = caller.conversation.history_key, _wakes(db, caller)
        if call.item.id in so_far or history.last_turn(db, key) == caller.turn:
            return True  # It had begun before a restart.
        if history.began_at(db, key, call.item.wake) is None:  # Such as after `/new`.
            call.finish(db)
            return False
        if len(so_far) >= limit:
            changes.leave_note(db, key, call.message.text)
            paused = (
                f"I have carried on by myself {limit} time(s) in a row, which is the limit "
                "(agent.max_wakes). Send a message, and I will go on from this result."
            )
            call.finish(db, paused if limit else None)
            return False
        db.execute("INSERT INTO wakes VALUES (?, ?, ?)", (*_whose(caller), call.item.id))
        return True

    def _tell(self, db: Db, id: int, caller: Caller, report: Reply, news: str) -> None:
        chat = caller.conversation.chat
        if authorize(db, self._source.current, caller.person, chat).role is None:
            return
        self._outbox.put(db, chat, report, reader=caller.person.key)
        message = Message(
            key=_key(id),
            chat=chat,
            sender=caller.person,
            sent_at=time.time(),
            shared=caller.conversation.shared,
            text=f"[From the gateway] {news}",
        )
        self._inbox.accept(db, message, wake=caller.turn)

    async def _close(self, id: int, record: Callable[[Db], None]) -> None:
        def close(db: Db) -> None:
            record(db)
            _forget(db, id)
            self._store.after_commit(lambda: self._own.discard(id))

        try:
            await self._store.write(close)
        except StoreError:  # In a task of its own, so that a stop does not wait for the database.
            self._tasks.spawn(retry_on_store_error(lambda: self._store.write(close)))


def _key(id: int) -> str:
    return f"background/{id}"


def _forget(db: Db, id: int) -> None:
    db.execute("DELETE FROM background WHERE id = ?", (id,))


def _whose(caller: Caller) -> tuple[str, str]:
    return caller.conversation.key, caller.person.key


def _wakes(db: Db, caller: Caller) -> list[int]:
    query = "SELECT item FROM wakes WHERE conversation = ? AND person = ?"
    return [item for (item,) in db.execute(query, _whose(caller))]
