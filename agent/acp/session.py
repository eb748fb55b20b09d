"""One agent process and its session: the handshake, and each prompt to its end."""

import asyncio
import base64
from contextlib import suppress
from typing import Any, cast

import structlog
from acp import PROTOCOL_VERSION, Client, RequestError, schema
from acp.client.connection import ClientSideConnection
from pydantic import ValidationError

from agent.acp import record
from agent.acp.launch import Launch
from agent.acp.process import Process
from agent.acp.services import Services
from agent.acp.turn import Turn
from agent.base import Prompt
from agent.history import Row
from core.clock import Clock
from core.errors import GatehouseError, StoreError
from core.redaction import mask, mask_known
from sandbox.backends import Backends

log = structlog.get_logger()
START_SECONDS = 90
CANCEL_SECONDS = 1  # To wind up after `/stop`, before it is killed.
_CAPABILITIES = schema.ClientCapabilities(
    fs=schema.FileSystemCapabilities(read_text_file=True, write_text_file=True), terminal=True
)
_ENDINGS = {
    "max_tokens": "The answer was cut short: the agent ran out of room.",
    "max_turn_requests": "The agent reached its limit of steps. Send another message to go on.",
    "refusal": "The agent refused to go on.",
    "cancelled": "The agent broke off this turn.",
}
_AUTHENTICATION_REQUIRED = -32000


class Session:
    def __init__(self, backends: Backends, launch: Launch) -> None:
        self._backends, self._launch = backends, launch
        self._process, self._services = Process(), Services()
        self._connection: ClientSideConnection | None = None
        self._id = self._last_turn = ""
        self._of_network = ""  # From the last turn. ACP has no way to say it sooner.
        self._takes_images = False

    def continues(self, launch: Launch, earlier: list[Row]) -> bool:
        """Not if it has died, its settings have changed, or it remembers a turn since undone."""
        remembered = any(row.turn == self._last_turn for row in earlier)
        return remembered and launch == self._launch and not self._process.ended

    async def take(self, turn: Turn, prompt: Prompt, earlier: list[Row]) -> bool:
        """Run the turn and commit its ending. Returns whether the session is fit for another."""
        await turn.begin(prompt)
        failure = ""
        try:
            await self._process.passage.renew(turn.context.caller, turn.clock)
            with turn.watching_connections():
                connection = self._connection or await self._open(turn)
                await self._prompt(connection, turn, self._blocks(turn, prompt, earlier))
        except StoreError:
            raise
        except (GatehouseError, RequestError, ValidationError, OSError) as error:
            failure = self._explain(error)
            said = mask(self._process.last_words, turn.context.config, always=True)
            log.warning("the agent failed", turn=turn.context.caller.turn, why=type(error).__name__)
            if said and isinstance(error, ConnectionError):
                failure += f"\nIts last words:\n{said[-1000:]}"
        self._last_turn, self._of_network = turn.context.caller.turn, self._process.passage.notes
        turn.notes += filter(None, [self._of_network])
        await self._process.passage.renew(turn.context.caller, Clock())  # Its Once ends here.
        await turn.end(failure)
        return not failure

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()
        await self._process.close()

    async def _open(self, turn: Turn) -> ClientSideConnection:
        directory = str(self._launch.workspace.root)
        grant = await turn.admit(self._launch.action)
        with grant.run:
            await self._process.start(grant, self._launch, self._backends)
        await self._process.passage.renew(turn.context.caller, turn.clock)
        connection = ClientSideConnection(cast(Client, self._services), self._process)
        self._connection = connection
        async with turn.clock.limit(START_SECONDS):
            hello = await connection.initialize(PROTOCOL_VERSION, _CAPABILITIES)
            if hello.protocol_version != PROTOCOL_VERSION:
                raise GatehouseError(
                    f"The agent speaks version {hello.protocol_version} of ACP, "
                    f"and the gateway version {PROTOCOL_VERSION}."
                )
            self._id = (await connection.new_session(directory, mcp_servers=[])).session_id
        self._services.agent_name = hello.agent_info.name if hello.agent_info else ""
        takes = hello.agent_capabilities and hello.agent_capabilities.prompt_capabilities
        self._takes_images = bool(takes and takes.image)
        return connection

    def _blocks(self, turn: Turn, prompt: Prompt, earlier: list[Row]) -> list[Any]:
        news = self._of_network and f"[From the gateway, on your last turn: {self._of_network}]"
        asked = "\n\n".join(filter(None, (news, prompt.instructions, turn.speaker, prompt.text)))
        text = record.recap(earlier, self._last_turn) + mask_known(asked, turn.context.config)
        blocks: list[Any] = [schema.TextContentBlock(type="text", text=text)]
        if prompt.images and not self._takes_images:
            turn.notes.append("This agent takes no images, so it was given only the text.")
        for image in prompt.images if self._takes_images else ():
            data = base64.b64encode(image.content).decode()
            blocks += [
                schema.ImageContentBlock(type="image", data=data, mime_type=image.media_type)
            ]
        return blocks

    async def _prompt(
        self, connection: ClientSideConnection, turn: Turn, blocks: list[Any]
    ) -> None:
        self._services.begin(turn)
        answer = asyncio.create_task(connection.prompt(session_id=self._id, prompt=blocks))
        try:
            async with turn.clock.limit(self._launch.settings.turn_seconds):
                await asyncio.wait([answer])
        finally:
            await self._services.end()
            if not answer.done():
                with suppress(OSError):  # Which includes running out of time.
                    async with asyncio.timeout(CANCEL_SECONDS):
                        await connection.cancel(session_id=self._id)
                        await asyncio.wait([answer])
                answer.cancel()
            await asyncio.gather(answer, return_exceptions=True)
        if ending := _ENDINGS.get(answer.result().stop_reason):
            turn.notes.append(ending)

    def _explain(self, error: Exception) -> str:
        match error:
            case TimeoutError() if self._id:
                limit = self._launch.settings.turn_seconds
                return f"Stopped: the agent did not finish within {limit:g} s."
            case TimeoutError():
                return f"The agent did not start within {START_SECONDS} s. Does it speak ACP?"
            case ConnectionError() if self._process.fault:
                return self._process.fault
            case ConnectionError() if self._id:
                return "The agent ended in the middle of this turn. Your next message restarts it."
            case ConnectionError():
                return f"The agent, {self._launch.settings.command}, ended as it was starting."
            case RequestError() if error.code == _AUTHENTICATION_REQUIRED:
                return f"The agent reported: {error}\nIts keys go in agent.acp.env or its state."
            case RequestError():
                return f"The agent reported: {error} {error.data or ''}".strip()
            case ValidationError():
                return "The agent's answer was not valid ACP."
        return str(error)
