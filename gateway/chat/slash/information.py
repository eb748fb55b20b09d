"""Commands that only report."""

import time

from agent import history, usage
from approvals.requests import sql as requests
from core.people import Role
from core.visible import visible_line
from gateway.access.authorization import authorize
from gateway.cards.card_text import clock
from gateway.chat.slash.base import Command, Invocation


async def _help(call: Invocation, _: str) -> None:
    chat = call.message.chat
    prefix = call.gateway.copies.prefix(chat)
    lines = [
        f"{prefix}{command.name}: {command.help}"
        for command in call.gateway.slash.offered(chat.platform).values()
        if call.caller.role is Role.OWNER or not command.owners_only
    ]
    lines.append("! COMMAND: run a shell command yourself, through the same gate")
    await call.reply("\n".join(lines))


async def _status(call: Invocation, _: str) -> None:
    gateway, caller = call.gateway, call.caller
    config, key = gateway.source.current, caller.conversation.key
    mode = "⚠ YOLO, no prompts here" if gateway.gate.is_yolo(caller) else config.approvals.mode
    workspace = gateway.backends.workspace(caller.conversation, caller.role)
    lines = [
        f"Model: {gateway.model_name(gateway.store.peek(history.model_of, key))}",
        f"Commands run in: {gateway.backends.description}",
        f"Files are in: {gateway.backends.whereabouts(workspace)}",
        f"Approvals: {mode}",
        f"Here: {gateway.conversations.turns_ahead(caller.conversation)} turn(s) in hand, "
        f"{len(gateway.store.peek(requests.open_in, key))} waiting for an answer",
    ]
    if caller.role is Role.OWNER:
        for name, link in gateway.platforms.links.items():
            if link.settings:
                heard = f", last heard {clock(link.last_alive)}" if link.last_alive else ""
                lines.append(f"{name}: {link.state}{heard}. {link.problem}".strip())
        lines += [f"⚠ {problem}" for problem in gateway.problems()]
    await call.reply(gateway.mask("\n".join(lines)))


async def _whoami(call: Invocation, _: str) -> None:
    gateway, person, chat = call.gateway, call.caller.person, call.message.chat
    access = gateway.store.peek(authorize, gateway.source.current, person, chat)
    thread = f", thread {chat.thread}" if chat.thread else ""
    await call.reply(
        f"You: {visible_line(person.label)}\nRole: {access.role}\nAdmitted: {access.reason}\n"
        f"Chat: {chat.id}{thread}"
    )


async def _usage(call: Invocation, _: str) -> None:
    limits = call.gateway.source.current.agent
    used = call.gateway.store.peek(usage.today, call.caller.person.key, time.time())
    daily, turn = (
        f"{n:,}" if n else "unlimited" for n in (limits.daily_tokens, limits.turn_tokens)
    )
    await call.reply(
        f"Today (UTC): {used.tokens:,} of {daily} tokens in {used.calls} model call(s), "
        f"{used.input_tokens:,} in and {used.output_tokens:,} out.\n"
        f"Each turn: {turn} tokens, {limits.max_turns} steps, {limits.max_repeats} repeats."
    )


COMMANDS = (
    Command("help", "list the commands", _help),
    Command("status", "the model, the sandbox and the platforms", _status),
    Command("whoami", "your id and role", _whoami),
    Command("usage", "today's token use, and the limits", _usage),
)
