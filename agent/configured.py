"""The agent that `agent.kind` names just now: the built-in one, or an outside one over ACP."""

from typing import TYPE_CHECKING

from agent import changes
from agent.base import Agent, Listener, Prompt
from agent.builtin import BuiltinAgent
from agent.models.base import ModelError
from agent.models.catalog import Models
from approvals.actions import Caller
from core.config.source import ConfigSource

if TYPE_CHECKING:
    from agent.acp.agent import AcpAgent


class ConfiguredAgent:
    def __init__(self, source: ConfigSource, models: Models, builtin: BuiltinAgent) -> None:
        self._source, self._models, self._builtin = source, models, builtin
        self._outside: AcpAgent | None = None

    async def run(self, caller: Caller, prompt: Prompt, listener: Listener) -> None:
        await changes.tell_of_rollbacks(self._builtin.store, caller)
        await self._chosen().run(caller, prompt, listener)

    async def reset(self, caller: Caller) -> None:
        await self._chosen().reset(caller)

    def model_name(self, chosen: str = "") -> str:
        config = self._source.current
        if config.agent.kind == "acp":
            return "the ACP agent's own"
        try:
            model = self._models.main(config, chosen)
        except ModelError as error:
            return f"unusable: {error}"
        return model.name if model else "none"

    async def close(self) -> None:
        try:
            await self._builtin.close()
        finally:
            if self._outside:
                await self._outside.close()

    def _chosen(self) -> Agent:
        if self._source.current.agent.kind != "acp":
            return self._builtin
        if self._outside is None:
            from agent.acp.agent import AcpAgent

            self._outside = AcpAgent(self._builtin)
        return self._outside
