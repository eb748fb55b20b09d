"""One sub-agent: a turn with a history of its own, inside its requester's."""

from agent.base import Prompt
from agent.meter import OverBudget
from agent.models.base import Completion, Entry
from agent.steering import Steering
from agent.turn import Turn
from agent.view import clip
from core.replies import Block

MAX_REPORT_BYTES = 20_000
_INSTRUCTIONS = """\
# You are a sub-agent
Another agent gave you the task below, and reads only your last answer. Nobody can answer your \
questions. Others may be working in the same folder, so change only what the task needs. End with \
a short report of what you found, what you changed and what is left undone."""
_OVERTAKEN = "Stopped, because the user has written. Read their message first."
_ASKED = (
    "[From the gateway] The user asked that about an open request, and has had an answer. Carry on "
    "with your task, and leave out whatever it casts doubt on."
)


class _Overheard(Steering):
    """A message holds a sub-agent's calls back, but only its requester takes it."""

    def __init__(self, requesters: Steering) -> None:
        self._requesters = requesters
        self._heard = 0  # How many questions it has been given.

    async def holds(self, call: str) -> bool:
        return await self._unheard() != [] and await self._requesters.holds(call)

    async def questions(self) -> list[str] | None:
        """Each is given out once."""
        unheard = await self._unheard()
        self._heard += len(unheard or ())
        return unheard

    async def spoken(self) -> None:
        await self._requesters.spoken()

    async def _unheard(self) -> list[str] | None:
        asked = await self._requesters.questions()
        return asked and asked[self._heard :]


def prompt_for(task: str, steering: Steering) -> Prompt:
    return Prompt(task, instructions=_INSTRUCTIONS, steering=_Overheard(steering))


class SubTurn(Turn):
    # What outlasts the task is its requester's to decide, and a conversation has one browser.
    withheld = ("memory", "cronjob", "browser_")
    _stopped = ""

    async def report(self) -> str:
        """Run it to its end, unless it got there before a restart."""
        if self._last_answer is None:
            await self.run()
        return clip(self._last_answer or self._progress(), MAX_REPORT_BYTES)

    @property
    def warnings(self) -> list[str]:
        """What the person must be told, whatever either model says."""
        return list(dict.fromkeys([*self._calls.notes, *self._asking.warnings]))

    @property
    def _last_answer(self) -> str | None:
        last = self._asking.rows[-1].entry if self._asking.rows else None
        return last.text if last and last.role == "assistant" and not last.calls else None

    def _progress(self) -> str:
        """So that whoever takes over repeats nothing."""
        lines = []
        for entry in (row.entry for row in self._asking.rows if row.entry.role != "user"):
            lines += [clip(entry.text, 400)] * bool(entry.text)
            lines += [f"Called {call.name} {clip(call.arguments, 400)}" for call in entry.calls]
        return "\n".join([f"UNFINISHED: {self._stopped}", *(lines or ["It did nothing."])])

    async def _answer(self, *, may_call: bool) -> Completion:
        if (questions := await self._prompt.steering.questions()) is None:
            raise OverBudget(_OVERTAKEN)
        for text in (f"{each}\n\n{_ASKED}" for each in questions):
            if all(row.entry.text != text for row in self._asking.rows):  # After a restart.
                self._add(Entry("user", text))
        return await super()._answer(may_call=may_call)

    async def _end(self, entry: Entry | None, words: Block) -> None:
        if entry:
            self._add(entry if entry.text.strip() else Entry("assistant", "(no answer)"))
        else:
            self._stopped = words.text.removesuffix(self._retry_advice)
        await self._store.write(self._save)

    def _leave(self) -> None:
        """Its changes are the requester's turn's, which closes the recording."""
