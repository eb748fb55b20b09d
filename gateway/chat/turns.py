"""Hands one chat message to the agent."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace

from agent import history
from agent.base import Agent, Prompt
from agent.instructions import untrusted
from agent.models.base import ToolCall
from agent.steering import Steering
from approvals.actions import Kind
from approvals.requests import sql as requests
from core.redaction import MASK
from core.store import Store
from gateway.chat.confirmations import Confirmations
from gateway.chat.invocation import Invocation
from gateway.chat.live import LiveReply
from gateway.chat.reading import Reading, nothing_to_read
from gateway.chat.wakes import Wakes

_BANG = "typed_"  # Begins the id of a call that a person typed.
_ABOUT_A_CARD = (
    "[From the gateway] The message above asks about this request, which is waiting for the "
    "user's approval. Reply in words. You cannot use tools or answer the request."
)
Read = Callable[[Invocation], Awaitable[Prompt]]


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
        reading: Reading,
        confirmations: Confirmations,
        live_reply: Callable[[Invocation], LiveReply],
        steering: Callable[[Invocation, Read], Steering],
        wakes: Wakes,
    ) -> None:
        self._store, self._agent, self._reading = store, agent, reading
        self._confirmations, self._live_reply = confirmations, live_reply
        self._steering, self._wakes = steering, wakes

    async def converse(self, call: Invocation) -> None:
        message = call.message
        if call.item.wake and not await self._wakes.admit(call):
            return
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
        if prompt is None:
            prompt = Prompt(message.text) if resuming else await self._prompt(call)
        if prompt.text.strip() or resuming:
            await self.run(call, prompt)
        else:
            await call.reply(nothing_to_read(call))

    async def run(self, call: Invocation, prompt: Prompt) -> None:
        if prompt.use_model:
            prompt = replace(prompt, steering=self._steering(call, self._prompt))
        with self._live_reply(call) as listener:
            await self._agent.run(call.caller, prompt, listener)

    async def _prompt(self, call: Invocation) -> Prompt:
        """A message in words for the model, whether it begins a turn or steers one."""
        if call.item.wake:
            return Prompt(call.message.text)
        await self._wakes.count_afresh(call)
        prompt = await self._reading.prompt(call)
        if card := call.item.about_card:
            text = f"{prompt.text}\n\n{_ABOUT_A_CARD}\n{untrusted(card)}"
            return Prompt(text, prompt.images, may_call=False)
        return prompt

    def _at_a_card(self, call: Invocation) -> bool:
        """Then a person decides what happens next anyway, however old the turn is."""
        waiting = self._store.peek(requests.open_in, call.caller.conversation.key)
        return any(request.question.action.kind is not Kind.CONFIRM for request in waiting)

    def _repeated(self, call: Invocation) -> Prompt | None:
        key = call.caller.conversation.history_key
        request = self._store.peek(requests.for_call, call.item.repeats)
        if request and request.question.caller.agent:
            began = self._store.peek(history.began_at, key, request.question.caller.turn)
            return Prompt(call.message.text) if began else None  # The text describes the call.
        earlier = self._store.peek(history.find_call, key, call.item.repeats)
        if earlier is None or MASK in earlier.arguments:  # History does not hold what was meant.
            return None
        typed = earlier.id.startswith(_BANG)
        again = ToolCall(
            f"{_BANG if typed else 'again_'}{call.item.id}", earlier.name, earlier.arguments
        )
        return Prompt(call.message.text, call=again, use_model=not typed)
