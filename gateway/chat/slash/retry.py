"""`/retry`."""

from agent import history
from agent.base import Prompt
from agent.files.read import REFERENCE, references
from agent.models.base import Entry, ToolCall
from core.redaction import MASK
from core.store import Store
from gateway.chat import shares
from gateway.chat.invocation import Invocation
from gateway.chat.slash.base import Command
from gateway.chat.turns import Turns, shell_prompt


def _all_typed(text: str, made: list[ToolCall]) -> bool:
    """Whether each reference was followed the first time. One in quoted text was not."""
    followed = {each.arguments for each in made if each.id.startswith(REFERENCE)}
    return all(each.arguments in followed for each in references(text))


class RetryCommand:
    def __init__(self, store: Store, turns: Turns) -> None:
        self._store, self._turns = store, turns

    def commands(self) -> tuple[Command, ...]:
        return (Command("retry", "repeat the last turn", self._retry, in_turn=True),)

    async def _retry(self, call: Invocation, _: str) -> None:
        store, key = self._store, call.caller.conversation.history_key
        turn = store.peek(history.last_turn, key) or ""
        rows = store.peek(history.turn_rows, key, turn)
        if not (asked := store.peek(history.question_of, key, turn)):
            await call.reply("There is no turn to repeat.")
            return
        if not store.peek(shares.is_own_turn, call.caller.conversation, turn):
            await call.reply("The last turn is someone else's, and would run with your rights.")
            return
        # Without its corrections, the request would ask for what they took back.
        said = [row.entry for row in rows if row.entry.role == "user" and row.step]
        if said:
            text = "\n\n".join(each.text for each in (asked, *said))
            asked = Entry("user", text, images=tuple(i for e in (asked, *said) for i in e.images))
        if MASK in asked.text:
            await call.reply("That message held a secret, which I did not keep. Send it again.")
            return
        # A turn that ran tools stays in the history, so that the model knows what has been done.
        made = [each for row in rows for each in row.entry.calls]
        if (
            turn != call.caller.turn
            and rows
            and rows[0].entry.role == "user"
            and not (made or said)
        ):
            await store.write(history.restart_turn, key, turn, call.caller.turn)
        prompt = Prompt(asked.text, asked.images, typed=asked.text * _all_typed(asked.text, made))
        await self._turns.run(call, shell_prompt(asked.text, call.item.turn) or prompt)
