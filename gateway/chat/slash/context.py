"""`/skill` and `/memory`."""

import asyncio
import json

from agent import prefix
from agent.base import Prompt
from agent.context import memory
from agent.models.base import ToolCall
from agent.skills.library import find
from agent.skills.manifest import SkillError
from core.config.source import ConfigSource
from core.database import Db
from core.store import Store
from core.visible import shortened
from gateway.chat.confirmations import Confirmations
from gateway.chat.invocation import Invocation
from gateway.chat.slash.base import Command
from gateway.chat.turns import Turns


class ContextCommands:
    def __init__(
        self, store: Store, source: ConfigSource, turns: Turns, confirmations: Confirmations
    ) -> None:
        self._store, self._source, self._turns = store, source, turns
        self._confirmations = confirmations

    def commands(self) -> tuple[Command, ...]:
        return (
            Command(
                "skill", "List the skills, or use one: [name] [request]", self._skill, in_turn=True
            ),
            Command(
                "memory", "Show what is remembered about you: [clear]", self._memory, in_turn=True
            ),
        )

    async def _skill(self, call: Invocation, arguments: str) -> None:
        source = self._source
        library = await asyncio.to_thread(find, source.home, source.current)
        if not arguments.strip():
            lines = [
                f"{name}: {shortened(each.manifest.description, 100)}"
                for name, each in library.skills.items()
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
        await self._turns.run(
            call, Prompt("\n".join([f"Use the skill {name}.", *request]), call=load)
        )

    async def _memory(self, call: Invocation, arguments: str) -> None:
        store, person = self._store, call.caller.person.key

        def clear(db: Db) -> None:
            memory.forget(db, person)
            prefix.drop_all_of(db, call.caller.person)
            call.finish(db, "Forgotten.")

        if arguments.strip().lower() == "clear":
            question = "Forget every note about you?"
            if await self._confirmations.confirm(call, question, "destructive_slash_confirm"):
                await store.write(clear)
        elif arguments.strip():
            await call.reply("Use /memory, or /memory clear.")
        elif not call.message.is_direct:
            await call.reply("Send me /memory in a direct message.")
        else:
            await call.reply(store.peek(memory.notes, person) or "Nothing is remembered about you.")
