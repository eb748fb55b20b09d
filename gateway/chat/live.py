"""What a chat sees of a running turn: typing, a streamed reply, and one line of progress."""

import asyncio
from collections.abc import Callable
from typing import Self

import structlog

from adapters.base import SendError
from approvals.actions import Action
from approvals.requests.refusals import Refused
from core import times
from core.config.source import ConfigSource
from core.database import Db
from core.redaction import mask_known
from core.replies import Block, Reply
from core.store import Store
from core.visible import shortened, visible_line
from gateway.chat.conversations import Conversations
from gateway.chat.invocation import Invocation
from gateway.delivery.outbox import Lane
from gateway.delivery.registry import AdapterRegistry
from gateway.runtime.tasks import Tasks
from sandbox.checkpoints.recording import Closing

log = structlog.get_logger()
#: A reply that is ready sooner costs the platform one call.
_FIRST_SIGN_SECONDS = 0.3
_TYPING_SECONDS = 4.5
#: Each draft is cut into messages anew, so the rest of a longer reply comes at its end.
MAX_DRAFT = 20_000
PROGRESS_AFTER_SECONDS = 5
_PROGRESS_EVERY_SECONDS = 3


class LiveReply:
    """The agent's `Listener` for a chat."""

    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        tasks: Tasks,
        adapters: AdapterRegistry,
        conversations: Conversations,
        call: Invocation,
    ) -> None:
        self._store, self._source, self._tasks = store, source, tasks
        self._conversations, self._call, self._chat = conversations, call, call.message.chat
        self._adapter = adapters.adapter_for(self._chat)
        limits = self._adapter.limits if self._adapter else None
        self._pace = limits.edit_seconds if limits else None
        if limits and self._pace is not None and not call.message.is_direct:
            self._pace = limits.group_edit_seconds or self._pace
        #: Where each message is an email, what the model says along the way goes with its answer.
        self._saved_up: dict[int, Reply] | None = {} if limits and not limits.notices else None
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._pieces: list[str] = []
        self._step, self._said = 0, -1
        self._drafted = self._finished = self._has_progress = False
        self._doing, self._actions = "", 0

    def __enter__(self) -> Self:
        self._soon("typing", _FIRST_SIGN_SECONDS, self._type)
        return self

    def __exit__(self, *_: object) -> None:
        self._finished = True
        self._cancel(*self._timers)
        self._conversations.set_waiting(self._call.caller.conversation, False)

    def stream(self, step: int, piece: str) -> None:
        if not piece or step != self._step:
            self._step, self._pieces, self._drafted = step, [], False
        if piece and self._pace is not None:
            self._pieces.append(piece)
            first = min(self._pace, _FIRST_SIGN_SECONDS)
            self._soon("draft", self._pace if self._drafted else first, self._draft)

    def working(self, action: Action) -> None:
        self._actions += 1
        self._doing = shortened(visible_line(self._source.mask(action.text[:2000])), 200)
        if self._pace is not None:
            wait = _PROGRESS_EVERY_SECONDS if self._has_progress else PROGRESS_AFTER_SECONDS
            self._soon("progress", wait, self._progress)

    def waiting(self, on_a_person: bool) -> None:
        self._conversations.set_waiting(self._call.caller.conversation, on_a_person)
        if on_a_person:
            self._cancel("typing", "progress")
        else:
            self._soon("typing", _FIRST_SIGN_SECONDS, self._type)

    def refused(self, action: Action, refusal: Refused) -> None:
        log.info("refused", turn=self._call.caller.turn, tool=action.tool, outcome=refusal.outcome)

    def say(self, db: Db, step: int, reply: Reply) -> None:
        self._said = step
        if self._saved_up is None or reply.file or reply.buttons:
            self._put(db, str(step), reply)
        else:
            self._saved_up[step] = reply

    def changed(self, db: Db, closing: Closing) -> None:
        reply = closing.reply(self._call.limits.command_prefix)
        if self._saved_up is None:
            self._put(db, "changes", reply)
        else:
            self._saved_up[self._said + 1] = reply

    def finish(self, db: Db, failed: bool) -> None:
        self._finished = True
        if self._saved_up:
            blocks = tuple(block for said in self._saved_up.values() for block in said.blocks)
            self._put(db, "answer", Reply(blocks))
        if self._has_progress:
            done = f"{'Failed' if failed else 'Done'} after {self._actions} action(s)."
            self._put(db, "progress", Reply.plain(done))
        self._call.finish(db)

    async def tell(self, reply: Reply) -> None:
        await self._store.write(self._call.say, reply)

    def _put(self, db: Db, name: str, reply: Reply, lane: Lane = Lane.TEXT) -> None:
        self._call.say(db, reply, f"{self._call.caller.turn}/{name}", lane)

    def _draft(self) -> None:
        step, text = self._step, "".join(self._pieces)
        config, self._drafted = self._source.current, True
        if len(text) > MAX_DRAFT:
            return
        # The last word may be half of something that will be masked once it is whole.
        whole = text.rsplit(None, 1)[0] if " " in text and text[-1].isascii() else text

        def put(db: Db) -> None:
            if step > self._said and not self._finished and whole.strip():
                self._put(db, str(step), Reply.markdown(mask_known(whole, config)), Lane.DRAFT)

        self._tasks.spawn(self._store.write(put))

    def _progress(self) -> None:
        since = times.shown(self._call.item.received_at, self._source.current.timezone, "%H:%M")
        title = f"Working since {since}"
        reply = Reply(
            (Block("plain", f"{title}, action {self._actions}:"), Block("code", self._doing))
        )

        def put(db: Db) -> None:
            if not self._finished:
                self._has_progress = True
                self._put(db, "progress", reply, Lane.DRAFT)

        self._tasks.spawn(self._store.write(put))

    def _type(self) -> None:
        self._tasks.spawn(self._show_typing())
        self._soon("typing", _TYPING_SECONDS, self._type)

    async def _show_typing(self) -> None:
        try:
            if self._adapter:
                await self._adapter.typing(self._chat)
        except SendError as error:
            log.debug("typing was not shown", chat=self._chat.key, error=str(error))

    def _soon(self, name: str, seconds: float, action: Callable[[], None]) -> None:
        def fire() -> None:
            del self._timers[name]
            action()

        if name not in self._timers and not self._finished:
            self._timers[name] = asyncio.get_running_loop().call_later(seconds, fire)

    def _cancel(self, *names: str) -> None:
        for name in names:
            if timer := self._timers.pop(name, None):
                timer.cancel()
