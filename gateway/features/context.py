"""Context files, memory and skills."""

import asyncio
import json
from typing import TYPE_CHECKING

from agent.base import Prompt
from agent.context import memory
from agent.context.files import ContextFiles
from agent.models.base import ToolCall
from agent.skills.library import Index, find
from agent.skills.manifest import SkillError
from agent.skills.tool import SkillViewTool
from approvals.actions import Surface
from core.database import Db
from gateway.chat import turns
from gateway.chat.slash.base import Command, Invocation

if TYPE_CHECKING:
    from gateway.app import Gateway


async def install(gateway: "Gateway") -> None:
    agent, home = gateway.builtin, gateway.source.home
    notes = memory.MemoryTool(gateway.store)
    agent.instructions += [
        ContextFiles(home, gateway.backends).section,
        Index(home).section,
        notes.section,
    ]
    agent.add_tools(SkillViewTool(home))
    # A webhook's payload or a fetched page must not leave notes while nobody is watching.
    watched = (Surface.CHAT, Surface.SINGLE_QUERY)
    agent.tool_sources.append(lambda context: [notes] * (context.caller.surface in watched))
    gateway.slash.add(
        Command("skill", "List the skills, or use one: [name] [request]", _skill, in_turn=True),
        Command("memory", "Show what is remembered about you: [clear]", _memory, in_turn=True),
    )


async def _skill(call: Invocation, arguments: str) -> None:
    source = call.gateway.source
    library = await asyncio.to_thread(find, source.home, source.current)
    if not arguments.strip():
        lines = [
            f"{name}: {each.manifest.description[:100]}" for name, each in library.skills.items()
        ]
        await call.reply(
            "\n".join(lines) or "No skills are installed. See: gatehouse skills --help"
        )
        return
    wanted, *request = arguments.split(None, 1)
    try:
        name = library.get(wanted).manifest.name
    except SkillError as error:
        await call.reply(f"{error} /skill lists them.")
        return
    load = ToolCall(f"skill_{call.item.id}", "skill_view", json.dumps({"name": name}))
    await turns.run(call, Prompt("\n".join([f"Use the skill {name}.", *request]), call=load))


async def _memory(call: Invocation, arguments: str) -> None:
    store, person = call.gateway.store, call.caller.person.key

    def clear(db: Db) -> None:
        memory.forget(db, person)
        call.finish(db, "Forgotten.")

    if arguments.strip().lower() == "clear":
        if await call.confirm("Forget every note about you?", "destructive_slash_confirm"):
            await store.write(clear)
    elif arguments.strip():
        await call.reply("Use /memory, or /memory clear.")
    elif not call.message.is_direct:
        await call.reply("Send me /memory in a direct message.")
    else:
        await call.reply(store.peek(memory.notes, person) or "Nothing is remembered about you.")
