"""Commands that stop, rewind or restart a conversation."""

import asyncio
import re

from agent import history
from agent.base import Prompt
from agent.files.read import REFERENCE, references
from agent.models.base import ModelError, ToolCall
from approvals.standing import grants
from core.config.source import variable
from core.database import Db
from core.people import Conversation, Role
from core.redaction import MASK
from gateway.chat import turns
from gateway.chat.slash.base import Command, Invocation

_MODEL_NAME = re.compile(r"[\w./:@+-]{1,200}")
_MAX_MODELS_LISTED = 30


async def _stop(call: Invocation, _: str) -> None:
    gateway, by = call.gateway, f"Stopped by {call.caller.person.label}."
    own = _in_this_chat(call)
    background = sum(await asyncio.gather(*(gateway.processes.stop_all(c.key) for c in own)))
    stopped = await asyncio.gather(*(gateway.conversations.stop(c, by) for c in own))
    behind = sum(count - 1 for count in stopped if count)
    queued = f" {behind} queued message(s) were dropped." if behind else ""
    ended = f" {background} background command(s) were ended." if background else ""
    await call.reply(
        f"Stopped.{queued}{ended}" if any(stopped) or ended else "Nothing was running."
    )


def _in_this_chat(call: Invocation) -> set[Conversation]:
    """The sender's, in any thread: a platform may open one for a turn without being asked."""
    gateway, here = call.gateway, call.caller.conversation
    busy = (
        here,
        *gateway.conversations.lanes,
        *(c.conversation for c in gateway.processes.callers()),
    )
    wanted = (here.user, here.chat.platform, here.chat.id)
    return {each for each in busy if (each.user, each.chat.platform, each.chat.id) == wanted}


async def _new(call: Invocation, _: str) -> None:
    if await _confirmed(call, "Forget this conversation and start a new one?"):
        await _forget(call, "A new conversation has begun.")


async def _undo(call: Invocation, _: str) -> None:
    key = call.caller.conversation.key
    turn = call.gateway.store.peek(history.last_turn, key)
    if turn is None:
        await call.reply("There is nothing to undo.")
    elif await _confirmed(call, "Forget the last turn? What its commands did stays done."):

        def undo(db: Db) -> None:
            history.forget_turn(db, key, turn)
            call.finish(db, "The last turn is forgotten.")

        await call.gateway.store.write(undo)


async def _retry(call: Invocation, _: str) -> None:
    store, key = call.gateway.store, call.caller.conversation.key
    turn = store.peek(history.last_turn, key) or ""
    rows = store.peek(history.turn_rows, key, turn)
    if not (asked := store.peek(history.question_of, key, turn)):
        await call.reply("There is no turn to repeat.")
        return
    if MASK in asked.text:
        await call.reply("That message held a secret, which I did not keep. Send it again.")
        return
    # A turn that ran tools stays in the history, so that the model knows what has been done.
    made = [each for row in rows for each in row.entry.calls]
    if turn != call.caller.turn and rows and rows[0].entry.role == "user" and not made:
        await store.write(history.restart_turn, key, turn, call.caller.turn)
    prompt = Prompt(asked.text, asked.images, typed=asked.text * _all_typed(asked.text, made))
    await turns.run(call, turns.shell_prompt(asked.text, call.item.turn) or prompt)


def _all_typed(text: str, made: list[ToolCall]) -> bool:
    """Whether each reference was followed the first time. One in quoted text was not."""
    followed = {each.arguments for each in made if each.id.startswith(REFERENCE)}
    return all(each.arguments in followed for each in references(text))


async def _model(call: Invocation, arguments: str) -> None:
    gateway, key = call.gateway, call.caller.conversation.key
    config, name = gateway.source.current, arguments.strip()
    if not name:
        try:
            names = (await gateway.models.names(config))[:_MAX_MODELS_LISTED]
        except ModelError as error:
            names = [f"unknown ({error})"]
        now = gateway.model_name(gateway.store.peek(history.model_of, key))
        offered = f"\nOn offer: {', '.join(names)}" if names else ""
        await call.reply(f"Model: {now}{offered}\nSwitch with /model NAME, or /model default.")
    elif call.caller.role is Role.GUEST:
        await call.reply("A guest cannot switch models.")
    elif not _MODEL_NAME.fullmatch(name):
        await call.reply("That is not a model's name. /model lists them.")
    else:
        name = "" if name == "default" else name
        gateway.models.main(config, name)  # Raises if its provider is not set up.

        def switch(db: Db) -> None:
            history.set_model(db, key, name)
            call.finish(db, f"This conversation now uses {gateway.model_name(name)}.")

        await gateway.store.write(switch)


async def _quit(call: Invocation, arguments: str) -> None:
    if arguments not in ("", "--delete"):
        await call.reply("Write /quit, or /quit --delete to forget this conversation too.")
        return
    if not arguments:
        await call.reply(None)
    elif await _confirmed(call, "Forget this conversation and leave?"):
        await _forget(call, "The conversation is forgotten.")
    else:
        return
    call.gateway.stop()


async def _confirmed(call: Invocation, question: str) -> bool:
    in_terminal = call.message.chat.platform == "terminal"
    no_confirm = variable(call.gateway.source.current, "TUI_NO_CONFIRM") or ""
    if in_terminal and no_confirm.lower() in ("1", "true", "yes", "on"):
        return True
    return await call.confirm(question, "destructive_slash_confirm")


async def _forget(call: Invocation, reply: str) -> None:
    gateway, key = call.gateway, call.caller.conversation.key

    def forget(db: Db) -> None:
        history.forget(db, key)
        grants.end_session(db, key)
        call.finish(db, reply)

    if gateway.gate.yolo.get(key):  # One that was switched off stays off.
        del gateway.gate.yolo[key]
    await gateway.processes.stop_all(key)
    await gateway.agent.reset(call.caller)
    await gateway.store.write(forget)


COMMANDS = (
    Command("stop", "stop the running turn, its cards and its processes", _stop),
    Command("new", "start a new conversation", _new, in_turn=True),
    Command("clear", "the same as new", _new, in_turn=True),
    Command("reset", "the same as new", _new, in_turn=True),
    Command("undo", "forget the last turn", _undo, in_turn=True),
    Command("retry", "repeat the last turn", _retry, in_turn=True),
    Command("model", "show or switch the model: [name]", _model, in_turn=True),
    Command("quit", "leave: [--delete]", _quit, in_turn=True, platform="terminal"),
    Command("exit", "the same as quit", _quit, in_turn=True, platform="terminal"),
)
