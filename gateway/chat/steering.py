"""What a person says during their turn, on its way to the model.

Such a message waits in its conversation's queue like any other, until the transaction that stores
it for the turn. So a crash neither loses nor repeats it, and one that comes too late for the turn
begins the next.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import msgspec
import structlog

from agent.base import Prompt
from agent.instructions import untrusted
from agent.meter import OverBudget
from agent.models.base import Entry, Image, ModelError
from agent.steering import Answerer, Steer, Steering
from approvals.requests import sql as requests
from approvals.requests.request import State
from core.config.source import ConfigSource
from core.database import Db
from core.redaction import mask_known
from core.replies import Block, Reply
from core.store import Store
from gateway.cards.card_text import of_a_sub_agent
from gateway.cards.words import is_question
from gateway.chat import joining
from gateway.chat.conversations import Conversations
from gateway.chat.invocation import Invocation
from gateway.runtime.tasks import cancel

log = structlog.get_logger()
#: Messages that are answered while one call waits on its cards. Later ones wait for its result.
MAX_ASIDES = 20
#: Once the messages of one step pass this many characters, the others wait for the next.
MAX_AT_ONCE = 100_000
#: How long a turn pauses for the other parts of a long paste or an album.
PARTS_SECONDS = 30
_BESIDE_A_CARD = (
    "[From the gateway] A request of yours is waiting for an answer, and the message above neither "
    "approves nor denies it. Reply in words. You cannot use tools or change the request now."
)
_STILL_OPEN = "The request is still open."


class _Aside(msgspec.Struct):
    text: str
    images: tuple[Image, ...]
    typed: str
    answer: str = ""  # Empty if the model failed.

    @property
    def exchange(self) -> list[Entry]:
        asked = Entry("user", f"{self.text}\n\n{_BESIDE_A_CARD}", images=self.images)
        return [asked, Entry("assistant", self.answer)] if self.answer else [asked]

    @property
    def recalled(self) -> str:
        when = "[From the gateway] The user wrote that while your request was still open."
        answered = f" You answered, without tools:\n{untrusted(self.answer)}" if self.answer else ""
        return f"{self.text}\n\n{when}{answered}"


class ChatSteering(Steering):
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        conversations: Conversations,
        call: Invocation,
        read: Callable[[Invocation], Awaitable[Prompt]],
    ) -> None:
        """`call` began the turn. `read` puts a message, with its files, in words for the model."""
        self._store, self._source, self._conversations = store, source, conversations
        self._call, self._conversation, self._read = call, call.caller.conversation, read
        self._answer_in_hand = asyncio.Lock()
        self._answerer: Answerer | None = None  # While a call is in hand.

    async def holds(self, call: str) -> bool:
        async with self._answer_in_hand:
            waiting, asides = await self._waiting(), self._store.peek(self._asides)
        if not waiting and not asides:
            return False
        request = self._store.peek(requests.for_call, call)
        if request is None:
            return True
        # It has been approved. A question from before that is no reason to ask again, and the
        # requester's own yes overrules what they had said. Someone else's does not.
        votes = self._store.peek(requests.votes, request.id)
        own_yes = any(vote.account == self._call.caller.person.key for vote in votes)
        return any(
            each.item.received_at > (request.decided_at or 0) or not is_question(each.message.text)
            for each in waiting
        ) or not (own_yes or all(is_question(aside.typed) for aside in asides))

    async def questions(self) -> list[str] | None:
        async with self._answer_in_hand:
            while await self._answer_next():  # One that has only just come counts too.
                continue
            waiting, asides = await self._waiting(), self._store.peek(self._asides)
        if waiting or not all(is_question(each.typed) for each in asides):
            return None
        return [each.text for each in asides]

    async def spoken(self) -> None:
        await self._conversations.until_offered(self._call.caller)

    async def take(self, going_on: bool) -> Steer | None:
        asides = self._store.peek(self._asides)
        calls: list[Invocation] = []
        prompts: list[Prompt] = []
        for call in await self._waiting() if going_on else ():
            if sum(len(each.text) for each in prompts) >= MAX_AT_ONCE:
                break
            calls.append(call)
            prompts.append(await self._read(call))
        if not asides and not calls:
            return None

        def taken(db: Db) -> None:
            db.execute("DELETE FROM asides WHERE turn_item = ?", (self._call.item.id,))
            for call in calls:
                self._finish(db, call)

        heard: list[_Aside | Prompt] = [*asides, *prompts]
        return Steer(
            "\n\n".join([*(each.recalled for each in asides), *(each.text for each in prompts)]),
            tuple(image for each in heard for image in each.images),
            "\n\n".join(each.typed for each in heard),
            taken,
        )

    @asynccontextmanager
    async def answering(self, answer: Answerer) -> AsyncIterator[None]:
        self._answerer = answer
        task = asyncio.create_task(self._keep_answering())
        try:
            yield
            async with self._answer_in_hand:
                task.cancel()
        finally:
            self._answerer = None
            await cancel(task)
            if not task.cancelled() and (error := task.exception()):
                log.error("a message beside a card waits for the card", exc_info=error)

    async def _keep_answering(self) -> None:
        while True:
            await self.spoken()
            await self._conversations.until(self._at_a_card)
            async with self._answer_in_hand:
                if len(self._store.peek(self._asides)) >= MAX_ASIDES:
                    return
                await self._answer_next()

    async def _answer_next(self) -> bool:
        """Whether a message beside a card was answered. Call it with the lock held."""
        waiting, earlier = await self._waiting(), self._store.peek(self._asides)
        if not (self._answerer and waiting and len(earlier) < MAX_ASIDES and self._at_a_card()):
            return False
        with self._conversations.answering(self._conversation):
            await self._answer(waiting[0], earlier, self._answerer)
        return True

    async def _answer(self, call: Invocation, earlier: list[_Aside], answer: Answerer) -> None:
        prompt, config = await self._read(call), self._source.current
        text, typed = mask_known(prompt.text, config), mask_known(prompt.typed, config)
        aside = _Aside(text, prompt.images, typed)
        try:
            asked = msgspec.structs.replace(aside, text=text + self._of_sub_agents())
            words = await answer([entry for each in (*earlier, asked) for entry in each.exchange])
            aside.answer = mask_known(words, config).strip()
            said = Block("markdown", aside.answer or "The model gave no answer.")
        except (ModelError, OverBudget) as error:
            said = Block("plain", self._source.mask(str(error)))

        def keep(db: Db) -> None:
            still_open = (Block("plain", _STILL_OPEN),) * self._has_card(db)
            values = call.item.id, self._call.item.id, msgspec.msgpack.encode(aside)
            db.execute("INSERT OR REPLACE INTO asides VALUES (?, ?, ?)", values)
            call.say(db, Reply((said, *still_open)))
            self._finish(db, call)

        await self._store.write(keep)

    def _of_sub_agents(self) -> str:
        """Their calls are not in the history that the answer is made from."""
        cards = self._store.peek(requests.open_in, self._conversation.key)
        config = self._source.current
        asks = "\n".join(of_a_sub_agent(r, config) for r in cards if r.question.caller.agent)
        return asks and f"\n\n[From the gateway] Your sub-agents ask for:\n{untrusted(asks)}"

    async def _waiting(self) -> list[Invocation]:
        deadline = time.monotonic() + PARTS_SECONDS
        while self._store.peek(joining.is_arriving, self._conversation):
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(joining.QUIET_SECONDS / 10)
        return await self._conversations.offered(self._call.caller)

    def _finish(self, db: Db, call: Invocation) -> None:
        call.finish(db)
        self._store.after_commit(lambda: self._conversations.remove(call.item))

    def _at_a_card(self) -> bool:
        return self._store.peek(self._has_card)

    def _has_card(self, db: Db) -> bool:
        return any(
            each.state is State.PENDING and each.question.caller.turn == self._call.caller.turn
            for each in requests.open_in(db, self._conversation.key)
        )

    def _asides(self, db: Db) -> list[_Aside]:
        query = "SELECT aside FROM asides WHERE turn_item = ? ORDER BY item"
        rows = db.execute(query, (self._call.item.id,))
        return [msgspec.msgpack.decode(stored, type=_Aside) for (stored,) in rows]
