"""Looks at each model's server, so that a fault shows while nobody writes, and so does its end."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

from agent.models.base import ModelError
from agent.models.catalog import CHECK_SECONDS, QUESTION, Models
from agent.models.client import Client
from agent.models.faults import Refusal
from core.config.source import ConfigSource

#: A model whose last request failed this long ago is asked a small question.
RETRY_SECONDS = 5.0
SECOND_LOOK_SECONDS = 2.0
#: Any other status only shows that the list is missing, restricted or rationed.
_BAD_STATUSES = {401, 402, 500, 502, 503, 504, 529}


class ModelWatch:
    def __init__(self, source: ConfigSource, models: Models) -> None:
        self._source, self._models = source, models
        self._watched: dict[Client, _Watched] = {}

    async def look(self) -> None:
        config, chain = self._source.current, []
        with suppress(ModelError):  # A bad setting, which health reads for itself.
            chain = self._models.chain(config)
        self._watched = {each: self._watched.get(each) or _Watched(each) for each in chain}
        when_idle = config.gateway.watch_model and config.agent.kind != "acp"
        await asyncio.gather(*(each.look(when_idle) for each in self._watched.values()))


@dataclass(frozen=True)
class _Fault:
    status: int  # 0 if there was no answer.
    why: str = field(compare=False)


class _Watched:
    """The list of models raises a doubt for free. Only an answer to a question settles it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._well_at = client.created_at
        self._usual: _Fault | None = None  # How its list fails even while the model works.

    async def look(self, when_idle: bool) -> None:
        trouble = self._client.trouble
        if trouble:
            if time.time() - trouble.latest >= RETRY_SECONDS:
                await self._ask()
        elif when_idle and (fault := await self._lasting_fault()):
            trouble.note(fault.why, since=self._well_at)
            await self._ask()
            if trouble:  # Or a server that only restarted would stay failing until the next look.
                await asyncio.sleep(RETRY_SECONDS)
                await self._ask()
            if not trouble:
                self._usual = await self._knock()
        if not trouble:
            self._well_at = time.time()

    async def _lasting_fault(self) -> _Fault | None:
        if (fault := await self._knock()) and fault != self._usual:
            await asyncio.sleep(SECOND_LOOK_SECONDS)
            return await self._knock()
        return None

    async def _knock(self) -> _Fault | None:
        connection, fault = self._client.connection, None
        # A server that does one thing at a time would be interrupted, or would seem to hang.
        if connection.streams:
            return None
        try:
            await connection.knock()
        except Refusal as refusal:
            if refusal.status in _BAD_STATUSES:
                fault = _Fault(refusal.status, str(refusal.explain(connection.endpoint)))
        except ModelError as error:
            fault = _Fault(0, str(error))
        else:
            self._usual = None
        return None if connection.streams else fault

    async def _ask(self) -> None:
        with suppress(ModelError, TimeoutError):  # Its `trouble` stands.
            async with asyncio.timeout(CHECK_SECONDS):
                await self._client.complete("", [QUESTION])
