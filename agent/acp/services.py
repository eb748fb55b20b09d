"""The client's side of the protocol, as the SDK calls it. Between turns, everything is refused."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from acp import RequestError, schema

from agent.acp import permissions
from agent.acp.bridge import Bridge
from agent.acp.turn import Turn
from approvals.actions import Action, Kind
from approvals.requests.refusals import Refused
from core.errors import GatehouseError
from core.redaction import mask

MAX_OPEN_REQUESTS = 64
MAX_REMEMBERED_CALLS = 64
_FAILED = -32603
_DESCRIBING = ("kind", "title", "content", "locations", "raw_input")
T = TypeVar("T")


class Services:
    def __init__(self) -> None:
        self.agent_name = ""
        self._bridge: Bridge | None = None
        self._open: set[asyncio.Task[Any]] = set()
        self._calls: dict[str, schema.ToolCallUpdate] = {}

    def begin(self, turn: Turn) -> None:
        self._bridge = Bridge(turn)

    async def end(self) -> None:
        bridge, self._bridge, self._calls = self._bridge, None, {}
        for task in self._open:
            task.cancel()
        await asyncio.gather(*self._open, return_exceptions=True)
        if bridge:
            await bridge.close()

    async def session_update(self, update: Any, **_: Any) -> None:
        if not self._bridge:
            return
        turn = self._bridge.turn
        if isinstance(update, schema.AgentMessageChunk) and update.content.type == "text":
            turn.hear(update.content.text)
        elif isinstance(update, schema.ToolCallProgress):
            self._merge(update)
        elif isinstance(update, schema.ToolCallStart):
            self._merge(update)
            turn.listener.working(Action(Kind.EXTERNAL, permissions.TOOL, update.title))
            await turn.pause()

    async def request_permission(
        self, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        """Never "always", or the agent would stop asking. Standing grants stay with the gate."""
        offered = {option.kind: option.option_id for option in reversed(options)}
        call, chosen = self._merge(tool_call), None
        if "allow_once" in offered:
            with suppress(RequestError):
                allowed = await self._serve(lambda bridge: bridge.permits(call))
                chosen = offered.get("allow_once" if allowed else "reject_once")
        elif self._bridge:
            self._bridge.turn.notes.append("A request that had no 'once' answer was refused.")
        return schema.RequestPermissionResponse(
            outcome=schema.DeniedOutcome(outcome="cancelled")
            if chosen is None
            else schema.AllowedOutcome(outcome="selected", option_id=chosen)
        )

    async def read_text_file(
        self, path: str, line: int | None = None, limit: int | None = None, **_: Any
    ) -> schema.ReadTextFileResponse:
        content = await self._serve(lambda bridge: bridge.read(path, line, limit))
        # Gemini CLI reads before it writes, and gives up on any error, even this one.
        if content is None and self.agent_name != "gemini-cli":
            raise RequestError.resource_not_found(path)
        return schema.ReadTextFileResponse(content=content or "")

    async def write_text_file(self, path: str, content: str, **_: Any) -> None:
        await self._serve(lambda bridge: bridge.write(path, content))

    async def create_terminal(self, **given: Any) -> schema.CreateTerminalResponse:
        request = schema.CreateTerminalRequest(**given)
        name = await self._serve(lambda bridge: bridge.start(request))
        return schema.CreateTerminalResponse(terminal_id=name)

    async def terminal_output(self, terminal_id: str, **_: Any) -> schema.TerminalOutputResponse:
        return await self._serve(lambda bridge: bridge.output(terminal_id))

    async def wait_for_terminal_exit(self, terminal_id: str, **_: Any) -> schema.TerminalExitStatus:
        return await self._serve(lambda bridge: bridge.wait(terminal_id))

    async def kill_terminal(self, terminal_id: str, **_: Any) -> None:
        await self._serve(lambda bridge: bridge.kill(terminal_id, release=False))

    async def release_terminal(self, terminal_id: str, **_: Any) -> None:
        await self._serve(lambda bridge: bridge.kill(terminal_id, release=True))

    def _merge(self, news: schema.ToolCallUpdate | schema.ToolCallStart) -> schema.ToolCallUpdate:
        """A request may give only the id of a call that was described earlier."""
        name = news.tool_call_id
        known = self._calls.pop(name, None) or schema.ToolCallUpdate(tool_call_id=name)
        given = {key: value for key in _DESCRIBING if (value := getattr(news, key)) is not None}
        self._calls[name] = known.model_copy(update=given)
        if len(self._calls) > MAX_REMEMBERED_CALLS:
            del self._calls[next(iter(self._calls))]
        return self._calls[name]

    async def _serve(self, work: Callable[[Bridge], Coroutine[Any, Any, T]]) -> T:
        """In a task of its own, so that the turn can end it and the agent is still answered."""
        if not (bridge := self._bridge):
            raise RequestError(_FAILED, "No turn is running.")
        if len(self._open) >= MAX_OPEN_REQUESTS:
            raise RequestError(_FAILED, f"{MAX_OPEN_REQUESTS} requests are open already.")
        task = asyncio.create_task(work(bridge))
        self._open.add(task)
        task.add_done_callback(self._open.discard)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()  # If the agent has withdrawn the request.
        if task.cancelled():
            raise RequestError.request_cancelled()
        try:
            return task.result()
        except (Refused, GatehouseError, OSError) as error:
            text = error.for_model if isinstance(error, Refused) else str(error)
            raise RequestError(_FAILED, mask(text, bridge.turn.context.config)) from error
