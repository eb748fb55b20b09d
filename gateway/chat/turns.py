"""Hands one chat message to the agent."""

import json
from collections.abc import Callable

from agent import history
from agent.base import Agent, Prompt
from agent.instructions import untrusted
from agent.models.base import ToolCall
from approvals.actions import Kind
from approvals.requests import sql as requests
from core.redaction import MASK
from core.store import Store
from gateway.chat.attachments import Attachments
from gateway.chat.confirmations import Confirmations
from gateway.chat.invocation import Invocation
from gateway.chat.live import LiveReply

_BANG = "typed_"  # Begins the id of a call that a person typed.


def shell_prompt(text: str, turn: str) -> Prompt | None:
    """`!ls` passes the gate as the model's calls do, but involves no model."""
    command = text.removeprefix("!").strip()
    if not text.startswith("!") or text.startswith("!!") or not command:
        return None
    arguments = json.dumps({"command": command}, ensure_ascii=False)
    typed = ToolCall(f"{_BANG}{turn}", "terminal", arguments)
    return Prompt(text, call=typed, use_model=False)


class Turns:
    def __init__(
        self,
        store: Store,
        agent: Agent,
        attachments: Attachments,
        confirmations: Confirmations,
        live_reply: Callable[[Invocation], LiveReply],
    ) -> None:
        self._store, self._agent, self._attachments = store, agent, attachments
        self._confirmations, self._live_reply = confirmations, live_reply

    async def converse(self, call: Invocation) -> None:
        message = call.message
        last_turn = self._store.peek(history.last_turn, call.caller.conversation.history_key)
        resuming = last_turn == call.caller.turn
        at_a_card = resuming and self._at_a_card(call)
        if not at_a_card and not await self._confirmations.confirm_if_stale(call):
            return
        prompt = (
            self._repeated(call)
            if call.item.repeats
            else shell_prompt(message.text, call.item.turn)
        )
        if call.item.repeats and prompt is None:
            await call.reply("I no longer have that request as it was made. Please send it anew.")
            return
        notes, images = ([], ()) if resuming else await self._attachments.receive(call)
        if prompt is None:
            quoted = (
                [f"Quoted or forwarded:\n{untrusted(message.quoted)}"] if message.quoted else []
            )
            text = "\n\n".join(filter(None, [*quoted, message.text, *notes]))
            prompt = Prompt(text, images, typed=message.text)
        if prompt.text.strip() or resuming:
            await self.run(call, prompt)
        else:
            await call.reply("I can read text, photos, documents and voice notes. What shall I do?")

    async def run(self, call: Invocation, prompt: Prompt) -> None:
        with self._live_reply(call) as listener:
            await self._agent.run(call.caller, prompt, listener)

    def _at_a_card(self, call: Invocation) -> bool:
        """Then a person decides what happens next anyway, however old the turn is."""
        waiting = self._store.peek(requests.open_in, call.caller.conversation.key)
        return any(request.question.action.kind is not Kind.CONFIRM for request in waiting)

    def _repeated(self, call: Invocation) -> Prompt | None:
        key = call.caller.conversation.history_key
        earlier = self._store.peek(history.find_call, key, call.item.repeats)
        if earlier is None or MASK in earlier.arguments:  # History does not hold what was meant.
            return None
        typed = earlier.id.startswith(_BANG)
        again = ToolCall(
            f"{_BANG if typed else 'again_'}{call.item.id}", earlier.name, earlier.arguments
        )
        return Prompt(call.message.text, call=again, use_model=not typed)
