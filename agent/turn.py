"""The turn loop. Each step is committed before the next, so a turn survives a crash anywhere."""

import asyncio
import copy
import time
from collections.abc import Sequence

import structlog
from msgspec.structs import replace

from agent import changes, compaction, history
from agent.arguments import are_twins
from agent.asking import Asking
from agent.base import Listener, Prompt
from agent.calls import Calls
from agent.history import Row
from agent.instructions import occasion, system_prompt
from agent.meter import Meter, OverBudget
from agent.models.base import Completion, Entry, ModelError, PassingFault, ToolCall
from agent.models.catalog import Models
from agent.prefix import OCCASION, Briefing
from agent.steering import Steer
from agent.tools.base import ToolContext, Whole
from agent.tools.toolset import Toolset
from approvals.actions import Caller, Surface
from approvals.gate import Gate
from core.config.schema import Config
from core.database import Db
from core.errors import StoreError
from core.redaction import mask, mask_known
from core.replies import Block, Reply
from core.store import Store
from sandbox.backends import Backends

log = structlog.get_logger()
_CUT_SHORT = "The answer was cut short: the model ran out of room."
_NO_ANSWER = Entry("assistant", "(no answer)")
_FRESH_SECONDS = 60  # For how long the time in a note is right.


class Turn:
    withheld: tuple[str, ...] = ()  # How the names of tools that it lacks begin.

    def __init__(
        self,
        store: Store,
        config: Config,
        gate: Gate,
        backends: Backends,
        models: Models,
        toolsets: Sequence[Toolset],
        caller: Caller,
        prompt: Prompt,
        listener: Listener,
        within: Whole | None = None,
    ) -> None:
        """A sub-agent's turn lies `within` its requester's."""
        self._store, self._config, self._gate = store, config, gate
        self._backends, self._models, self._toolsets = backends, models, toolsets
        self._caller, self._prompt, self._listener = caller, prompt, listener
        self._conversation = history.key_of(caller)
        whole = within or Whole(
            Meter(store, caller.person.key, config.agent, prompt.on_usage, zone=config.timezone),
            changes.recording(store, backends, caller, prompt.text),
            listener,
        )
        self._meter, self._recording = whole.meter, whole.recording
        self._asking = Asking(store, config, models, self._meter, self._conversation)
        workspace = backends.workspace(caller.conversation, caller.role)
        if within:
            workspace = copy.copy(workspace)  # So that its `cd` moves nobody else.
            self._asking.use_model_of(caller.conversation.history_key)
        self._context = ToolContext(
            caller, workspace, config, listener.tell, self._meter.ask, prompt.steering, whole
        )
        offered = (tool for toolset in toolsets for tool in toolset.tools(self._context))
        tools = {t.spec.name: t for t in offered if not t.spec.name.startswith(self.withheld)}
        self._calls = Calls(
            gate,
            backends,
            tools,
            self._context,
            listener,
            self._judge,
            self._recording,
            self._has_model,
            self._conversation,
        )
        self._briefing = Briefing((), [tool.spec for tool in tools.values()])
        self._briefed = not prompt.use_model  # Whether the model has heard of every change.
        self._step = 0

    async def run(self) -> None:
        await self._begin()
        try:
            while True:
                await self._make_calls()
                if not self._prompt.use_model:
                    output = mask(self._calls.last_output or "Done.", self._config)
                    # The model reads this later, and takes it as an example of an answer.
                    said = Entry("assistant", output[:200])
                    return await self._end(said, Block("code", output))
                expired = self._step > 0 and self._gate.has_expired(self._caller.turn)
                closing = expired or not self._prompt.may_call
                going_on = not closing and not self._limit_at(self._step)
                if self._step and (steer := await self._prompt.steering.take(going_on)):
                    await self._hear(steer)
                    await self._make_calls()
                if limit := self._limit_at(self._step):
                    raise OverBudget(limit)
                completion = await self._answer(may_call=not closing)
                entry = completion.entry
                words = Block("markdown", mask_known(entry.text, self._config))
                if completion.truncated:
                    self._asking.warnings.append(_CUT_SHORT)
                if entry.calls and not closing:
                    self._step += 1
                    self._add(entry)
                    await self._store.write(self._save, self._step - 1, (words,))
                    continue
                going_on = not closing and not self._limit_at(self._step + 1)
                if not going_on or not (steer := await self._prompt.steering.take(going_on)):
                    return await self._end(replace(entry, calls=()), words)
                self._step += 1
                self._add(entry if entry.text.strip() else _NO_ANSWER)
                await self._hear(steer, words)
        except (ModelError, OverBudget) as error:
            log.warning("turn ended early", turn=self._caller.turn, error=str(error))
            text = mask(str(error), self._config)
            advice = self._retry_advice if isinstance(error, PassingFault) else ""
            await self._end(None, Block("plain", text + advice))
        finally:
            self._leave()

    def _leave(self) -> None:
        self._recording.finish_later(self._listener.tell)

    @property
    def _retry_advice(self) -> str:
        """Only a chat's turn can be repeated by a command."""
        return "\nTry again with /retry." if self._caller.surface is Surface.CHAT else ""

    async def _begin(self) -> None:
        rows, prompt = self._asking.rows, self._prompt
        if prompt.use_model:
            await self._brief()
        if rows and rows[-1].turn == self._caller.turn:
            await self._resume(rows[-1])
            return
        # Stored along with the first answer: until then the inbox holds it.
        self._add(Entry("user", mask_known(prompt.text, self._config), images=prompt.images))
        if prompt.call:
            arguments = mask_known(prompt.call.arguments, self._config)
            calls = [replace(prompt.call, arguments=arguments)]
        else:
            calls = self._references(prompt.typed)
        if calls:
            self._step = 1
            self._add(Entry("assistant", calls=tuple(calls)))
            await self._store.write(self._save)

    def _references(self, typed: str) -> list[ToolCall]:
        return [call for each in self._toolsets for call in each.expand(typed)]

    async def _brief(self) -> None:
        sections = [s for each in self._toolsets for s in await each.sections(self._context)]
        sections.append(mask_known(self._prompt.instructions, self._config))
        site = self._backends.site(self._context.workspace)
        self._briefing = Briefing(system_prompt(self._caller, site, sections), self._briefing.tools)

    async def _resume(self, last: Row) -> None:
        """After a restart, or for `/retry`."""
        self._step = last.step
        await self._recording.resume()
        if last.entry.role == "user" and not last.step and self._prompt.use_model:
            age = time.time() - self._store.peek(history.last_time, self._conversation)
            untimely = age > _FRESH_SECONDS or not compaction.occasion([last])
            if untimely or self._asking.changes(self._briefing):
                self._add(Entry("user", last.entry.text))  # It was sent, so its note must stay.

    async def _make_calls(self) -> None:
        """Give each call of the latest answer its result, unless it has one."""
        rows, answered = self._asking.rows, 0
        while rows[-1 - answered].entry.role == "tool":
            answered += 1
        calls = rows[-1 - answered].entry.calls
        if calls and self._prompt.call and self._step == 1:
            calls = (self._prompt.call,)  # History holds it masked, which must not be what runs.
        for index in range(answered, len(calls)):
            call = calls[index]
            if index and are_twins(calls[index - 1], call):
                self._add(self._calls.skip_twin(call))
            else:
                name = history.call_name(self._caller.strand, self._step, index)
                async with self._prompt.steering.answering(self._asking.aside):
                    result = await self._calls.make(name, call)
                self._add(await self._with_instructions(result))
            await self._store.write(self._save)

    async def _with_instructions(self, result: Entry) -> Entry:
        """Such as a folder's own. In the system prompt they would change what has been sent."""

        def known(text: str) -> bool:
            return any(text in row.entry.text for row in self._asking.rows)

        if not (self._prompt.use_model and (action := self._calls.last_action)):
            return result
        more = [await each.after(action, self._context, known) for each in self._toolsets]
        return replace(result, text="\n\n".join([result.text, *filter(None, more)]))

    async def _hear(self, steer: Steer, *words: Block) -> None:
        """`words` are those of an answer that would have been the last."""
        step = self._step - 1
        self._add(Entry("user", mask_known(steer.text, self._config), images=steer.images))
        if calls := self._references(steer.typed):
            self._step += 1
            self._add(Entry("assistant", calls=tuple(calls)))

        def save(db: Db) -> None:
            self._save(db, step, words)
            steer.taken(db)

        await self._store.write(save)

    def _limit_at(self, step: int) -> str:
        """Why the model may not take this step, if it may not."""
        limits = self._config.agent
        if step >= limits.max_turns:
            return (
                f"Stopped: this turn reached its limit of {limits.max_turns} steps. "
                "Send another message to go on."
            )
        if self._calls.futile >= limits.max_repeats:
            return "Stopped: the model kept repeating a call, or making refused ones."
        return ""

    async def _answer(self, *, may_call: bool) -> Completion:
        try:
            completion = await self._asking.answer(self._briefing, self._stream, may_call=may_call)
        except asyncio.CancelledError:
            try:
                await self._store.write(self._save)  # The next request begins with this one.
            except StoreError as fault:
                log.warning("a stopped turn's message was not stored", error=str(fault))
            raise
        return completion

    def _has_model(self) -> bool:
        try:
            return self._asking.main_model() is not None
        except ModelError:
            return False

    async def _judge(self, system: str, question: str) -> str:
        model = self._models.side(self._config, "approval")
        if model is None:
            raise ModelError("no model is configured")
        return await self._meter.ask(model, system, Entry("user", question))

    def _stream(self, piece: str) -> None:
        self._listener.stream(self._step, piece)

    def _add(self, entry: Entry) -> None:
        """A sent entry never changes, so all that the model must be told rides on a new one."""
        if entry.role == "user" or (entry.role == "tool" and not self._briefed):
            notes = [(OCCASION, occasion(self._caller, self._config.timezone, time.time()))]
            if not self._briefed:
                notes += self._asking.changes(self._briefing)
            entry, self._briefed = replace(entry, notes=tuple(notes)), True
        self._asking.rows.append(Row(self._caller.turn, self._step, entry))

    async def _end(self, entry: Entry | None, words: Block) -> None:
        if entry:
            self._add(entry if entry.text.strip() else _NO_ANSWER)
        if not words.text.strip():
            words = Block("plain", "The model gave no answer." + self._retry_advice)
        notes = [*(self._calls.notes if self._prompt.use_model else ()), *self._asking.warnings]
        blocks = (words, *(Block("plain", f"⚠ {note}") for note in dict.fromkeys(notes)))
        failed = entry is None or (self._calls.last_failed and not self._prompt.use_model)
        closing = await self._recording.finish()

        def finish(db: Db) -> None:
            self._save(db, self._step, blocks)
            if self._step:
                history.forget_parts(db, self._conversation, self._caller.turn)
            if closing:
                self._listener.changed(db, closing)
            self._listener.finish(db, failed)

        await self._store.write(finish)

    def _save(self, db: Db, step: int = 0, blocks: tuple[Block, ...] = ()) -> None:
        self._asking.save(db)
        if any(block.text.strip() for block in blocks):
            self._listener.say(db, step, Reply(blocks))
