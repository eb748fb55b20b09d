"""`/model`."""

import re

from agent import history
from agent.configured import ConfiguredAgent
from agent.models.base import ModelError
from agent.models.catalog import Models
from core.config.source import ConfigSource
from core.database import Db
from core.people import Role
from core.store import Store
from gateway.chat.invocation import Invocation
from gateway.chat.slash.base import Command, kept_for_owners

_MODEL_NAME = re.compile(r"[\w./:@+-]{1,200}")
_MAX_MODELS_LISTED = 30


class ModelCommand:
    def __init__(
        self, store: Store, source: ConfigSource, models: Models, agent: ConfiguredAgent
    ) -> None:
        self._store, self._source, self._models = store, source, models
        self._agent = agent

    def commands(self) -> tuple[Command, ...]:
        return (Command("model", "show or switch the model: [name]", self._model, in_turn=True),)

    async def _model(self, call: Invocation, arguments: str) -> None:
        key = call.caller.conversation.history_key
        config, name = self._source.current, arguments.strip()
        if not name:
            try:
                names = (await self._models.names(config))[:_MAX_MODELS_LISTED]
            except ModelError as error:
                names = [f"unknown ({error})"]
            now = self._agent.model_name(self._store.peek(history.model_of, key))
            offered = f"\nOn offer: {', '.join(names)}" if names else ""
            await call.reply(f"Model: {now}{offered}\nSwitch with /model NAME, or /model default.")
        elif call.caller.role is Role.GUEST:
            await call.reply("A guest cannot switch models.")
        elif not _MODEL_NAME.fullmatch(name):
            await call.reply("That is not a model's name. /model lists them.")
        elif not await kept_for_owners(call, "switch its model"):
            name = "" if name == "default" else name
            self._models.main(config, name)  # Raises if its provider is not set up.

            def switch(db: Db) -> None:
                history.set_model(db, key, name)
                call.finish(db, f"This conversation now uses {self._agent.model_name(name)}.")

            await self._store.write(switch)
