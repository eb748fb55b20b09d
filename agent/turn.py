"""The turn loop. Each step is committed before the next, so a turn survives a crash anywhere."""

import time
from collections.abc import Sequence

import msgspec
import structlog

from agent import changes, compaction, history
from agent.base import Listener, Prompt
from agent.calls import Calls
from agent.history import Row
from agent.instructions import system_prompt
from agent.meter import Meter, OverBudget
from agent.models.base import Completion, ContextOverflow, Entry, Model, ModelError, PassingFault
from agent.models.catalog import NO_MODEL, Models
from agent.tools.base import ToolContext
from agent.tools.toolset import Toolset
from approvals.actions import Caller, Surface
from approvals.gate import Gate
from core.config.schema import Config
from core.database import Db
from core.redaction import mask, mask_known
from core.replies import Block, Reply
from core.store import Store
from sandbox.backends import Backends

log = structlog.get_logger()
_TOOL_BYTES = 700  # Roughly what describing one tool to the model takes.


class Turn:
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
    ) -> None:
        self._store, self._config, self._gate = store, config, gate
        self._backends, self._models, self._toolsets = backends, models, toolsets
        self._caller, self._prompt, self._listener = caller, prompt, listener
        self._conversation = caller.conversation.key
        self._transcript = self._store.peek(history.load, self._conversation)
        self._meter = Meter(self._store, caller.person.key, self._config.agent, prompt.on_usage)
        workspace = backends.workspace(caller.conversation, caller.role)
        self._context = ToolContext(caller, workspace, self._config, listener.tell, self._meter.ask)
        tools = {t.spec.name: t for toolset in toolsets for t in toolset.tools(self._context)}
        self._recording = changes.recording(store, backends, caller, prompt.text)
        self._calls = Calls(
            gate,
            backends,
            tools,
            self._context,
            listener,
            self._judge,
            self._recording,
            self._has_model,
        )
        self._system = ""
        self._step = 0
        self._notes: list[str] = []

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
                self._check_limits()
                closing = self._step > 0 and self._gate.has_expired(self._caller.turn)
                completion = await self._complete(closing)
                entry = completion.entry
                words = Block("markdown", mask_known(entry.text, self._config))
                if completion.truncated:
                    self._notes.append("The answer was cut short: the model ran out of room.")
                if closing or not entry.calls:
                    return await self._end(msgspec.structs.replace(entry, calls=()), words)
                self._step += 1
                self._add(entry)
                await self._store.write(self._save, self._step - 1, (words,))
        except (ModelError, OverBudget) as error:
            log.warning("turn ended early", turn=self._caller.turn, error=str(error))
            text = mask(str(error), self._config)
            advice = self._retry_advice if isinstance(error, PassingFault) else ""
            await self._end(None, Block("plain", text + advice))
        finally:
            self._recording.finish_later(self._listener.tell)

    @property
    def _retry_advice(self) -> str:
        """Only a chat's turn can be repeated by a command."""
        return "\nTry again with /retry." if self._caller.surface is Surface.CHAT else ""

    async def _begin(self) -> None:
        rows, prompt = self._transcript.rows, self._prompt
        if rows and rows[-1].turn == self._caller.turn:
            self._step = rows[-1].step
            await self._recording.resume()
            return
        # Stored along with the first answer: until then the inbox holds it.
        self._add(Entry("user", mask_known(prompt.text, self._config), images=prompt.images))
        if prompt.call:
            arguments = mask_known(prompt.call.arguments, self._config)
            calls = [msgspec.structs.replace(prompt.call, arguments=arguments)]
        else:
            calls = [call for each in self._toolsets for call in each.expand(prompt.typed)]
        if calls:
            self._step = 1
            self._add(Entry("assistant", calls=tuple(calls)))
            await self._store.write(self._save)

    async def _make_calls(self) -> None:
        """Give each call of the latest answer its result, unless it has one."""
        rows, answered = self._transcript.rows, 0
        while rows[-1 - answered].entry.role == "tool":
            answered += 1
        calls = rows[-1 - answered].entry.calls
        if self._prompt.call and self._step == 1:
            calls = (self._prompt.call,)  # History holds it masked, which must not be what runs.
        for index in range(answered, len(calls)):
            name = history.call_name(self._caller.turn, self._step, index)
            self._add(await self._calls.make(name, calls[index]))
            await self._store.write(self._save)

    def _check_limits(self) -> None:
        limits = self._config.agent
        if self._step >= limits.max_turns:
            raise OverBudget(
                f"Stopped: this turn reached its limit of {limits.max_turns} steps. "
                "Send another message to go on."
            )
        if self._calls.futile >= limits.max_repeats:
            raise OverBudget("Stopped: the model kept repeating a call, or making refused ones.")

    async def _complete(self, closing: bool) -> Completion:
        models = self._models
        model = models.main(self._config, self._transcript.model)
        if model is None:
            raise ModelError(NO_MODEL)
        if not self._system:
            sections = [s for each in self._toolsets for s in await each.sections(self._context)]
            sections.append(mask_known(self._prompt.instructions, self._config))
            site = self._backends.site(self._context.workspace)
            self._system = system_prompt(self._caller, site, sections)
        try:
            return await self._complete_with(model, closing)
        except ModelError as error:
            for fallback in models.fallbacks(self._config):
                try:
                    completion = await self._complete_with(fallback, closing)
                except ModelError as second:
                    log.warning("fallback failed", model=fallback.name, error=str(second))
                    continue
                self._notes.append(f"{fallback.name} answered, because {model.name} failed.")
                return completion
            raise error

    async def _complete_with(self, model: Model, closing: bool) -> Completion:
        specs = [] if closing else [tool.spec for tool in self._calls.tools.values()]
        limit = compaction.room(model, len(self._system) + _TOOL_BYTES * len(specs))
        retries = 2  # Sizes are estimates, and the model's stated context may be wrong.
        while True:
            if compaction.outgrown(self._transcript, limit):
                await self._compact(limit, model)
            entries = compaction.entries_for(self._transcript, limit)
            self._stream("")
            try:
                return await self._meter.complete(model, self._system, entries, specs, self._stream)
            except ContextOverflow:
                if not retries:
                    raise
                retries -= 1
                limit = max(min(limit, sum(len(entry.text) for entry in entries)) // 2, 1000)

    async def _compact(self, limit: int, model: Model) -> None:
        if last_id := await compaction.compact(self._transcript, limit, model, self._meter):
            summary = self._transcript.summary
            await self._store.write(history.summarise, self._conversation, summary, last_id)

    def _has_model(self) -> bool:
        try:
            return self._models.main(self._config, self._transcript.model) is not None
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
        self._transcript.rows.append(Row(self._caller.turn, self._step, entry))

    async def _end(self, entry: Entry | None, words: Block) -> None:
        if entry:
            self._add(entry if entry.text.strip() else Entry("assistant", "(no answer)"))
        if not words.text.strip():
            words = Block("plain", "The model gave no answer." + self._retry_advice)
        notes = [*(self._calls.notes if self._prompt.use_model else ()), *self._notes]
        blocks = (words, *(Block("plain", f"⚠ {note}") for note in dict.fromkeys(notes)))
        failed = entry is None or (self._calls.last_failed and not self._prompt.use_model)
        closing = await self._recording.finish()

        def finish(db: Db) -> None:
            self._save(db, self._step, blocks)
            if closing:
                self._listener.changed(db, closing)
            self._listener.finish(db, failed)

        await self._store.write(finish)

    def _save(self, db: Db, step: int = 0, blocks: tuple[Block, ...] = ()) -> None:
        for row in self._transcript.rows[-2:]:
            if not row.id:
                row.id = history.append(db, self._conversation, row, time.time())
        self._meter.save(db)
        if any(block.text.strip() for block in blocks):
            self._listener.say(db, step, Reply(blocks))
