"""What the gateway does for the agent in one turn: permissions, files and terminals."""

import asyncio
import io
import itertools
import shlex
from dataclasses import replace

from acp import schema

from agent.acp import permissions
from agent.acp.restoring import restored
from agent.acp.turn import Turn
from agent.files.change import WriteFileTool
from agent.files.errors import explained
from agent.files.read import MAX_FILE_BYTES
from agent.tools.base import ToolError
from approvals.actions import Action, Kind, Site
from approvals.classifier import policy
from approvals.execution import Ending
from approvals.requests import sql
from approvals.requests.refusals import Refused
from core.redaction import MASK, mask
from core.textfiles import decode
from sandbox.commands.running import Running
from sandbox.commands.script import absolute

MAX_TERMINALS = 8
_NO_PROMPT = "this write needs a person's approval, which a file request cannot get"


class Bridge:
    """Each method raises `Refused` or `GatehouseError`."""

    def __init__(self, turn: Turn) -> None:
        self.turn, self._backends, self._context = turn, turn.backends, turn.context
        self._workspace = turn.context.workspace
        self._terminals: dict[str, tuple[Running, int | None]] = {}
        self._numbers = itertools.count(1)
        self._starting = asyncio.Lock()

    async def permits(self, call: schema.ToolCallUpdate) -> bool:
        guard, site = await self._backends.path_guard(self._workspace), self._site()
        config = self._context.config
        action = await asyncio.to_thread(permissions.action_for, call, site, guard, config)
        try:
            grant = await self.turn.grant_for(action)
        except Refused:
            return False
        permitted = grant.spend().place is site.place
        grant.run.end(Ending.HANDED_OVER if permitted else Ending.NOT_STARTED)
        return permitted

    async def read(self, path: str, line: int | None, limit: int | None) -> str | None:
        """None if there is no such file."""
        text = await self._unmasked(path)
        return text and await asyncio.to_thread(self._excerpt, text, line or 1, limit)

    async def write(self, path: str, content: str) -> None:
        try:
            if MASK in content and (old := await self._unmasked(path)):
                content = await asyncio.to_thread(restored, content, old, self._context.config)
            await self._write(path, content)
        except (ToolError, OSError) as error:  # The gate's refusals are noted by the turn.
            self.turn.notes.append(f"A write to {path[:300]} failed. {error}")
            raise

    async def _unmasked(self, path: str) -> str | None:
        target = await self._backends.target(self._workspace, path)
        grant = await self.turn.grant_for(target.action("read_file", "read"))
        with grant.run:
            async with self._backends.files(grant, self._workspace) as files:
                with explained(target.path, MAX_FILE_BYTES):
                    try:
                        data = await files.read(MAX_FILE_BYTES)
                    except FileNotFoundError:
                        return None
                    return await asyncio.to_thread(decode, data)

    async def _write(self, path: str, content: str) -> None:
        tool, context = WriteFileTool(self._backends), self._context
        action = await tool.plan({"path": path, "content": content}, context)
        seen = policy.assess(action, self._site(), context.config)
        after_a_no = self.turn.store.peek(sql.refused_in, context.caller.turn)
        if action.findings or seen.host_reason or seen.ask_rule or after_a_no:
            action = permissions.blocked(action, "acp-write", _NO_PROMPT)
        grant = await self.turn.grant_for(action)
        with grant.run:
            await tool.run(grant, context)

    async def start(self, request: schema.CreateTerminalRequest) -> str:
        # Without arguments, agents send a whole shell line as the command.
        text = shlex.join([request.command, *request.args]) if request.args else request.command
        if not text.strip():
            raise ToolError("The command is empty.")
        if request.env:  # In the text, where the gate and the approver see them.
            pairs = (f"{shlex.quote(each.name)}={shlex.quote(each.value)}" for each in request.env)
            text = f"export {' '.join(pairs)}; {text}"
        site = self._site()
        directory = absolute(request.cwd or ".", site.directory, site.user_home)
        arguments = {"backend": site.backend, "background": True, "within_turn": True}
        action = Action(Kind.COMMAND, "terminal", text, directory, site.place, "", arguments)
        async with self._starting:
            if len(self._terminals) >= MAX_TERMINALS:
                raise ToolError(f"{MAX_TERMINALS} terminals are open. Release one first.")
            grant, seconds = (
                await self.turn.grant_for(action),
                self._context.config.terminal.timeout,
            )
            with grant.run:
                running = await self._backends.launch(grant, self._workspace, timeout=seconds)
            name = f"{self._context.caller.turn}/{next(self._numbers)}"
            self._terminals[name] = running, request.output_byte_limit
        self.turn.listener.working(action)
        return name

    async def output(self, name: str) -> schema.TerminalOutputResponse:
        running, limit = self._terminal(name)
        status = await self.wait(name) if running.ended.done() else None
        whole = running.text().encode()
        kept = whole if limit is None else whole[max(len(whole) - limit, 0) :]
        return schema.TerminalOutputResponse(
            output=kept.decode(errors="ignore"),
            truncated=len(kept) < len(whole),
            exit_status=status,
        )

    async def wait(self, name: str) -> schema.TerminalExitStatus:
        status = (await asyncio.shield(self._terminal(name)[0].ended)).status
        if status is None:
            return schema.TerminalExitStatus(signal="SIGKILL")
        return schema.TerminalExitStatus(exit_code=status)

    async def kill(self, name: str, *, release: bool) -> None:
        await self._terminal(name)[0].stop()
        if release:
            self._terminals.pop(name, None)

    async def close(self) -> None:
        await asyncio.gather(*(running.stop() for running, _ in self._terminals.values()))

    def _terminal(self, name: str) -> tuple[Running, int | None]:
        if name not in self._terminals:
            raise ToolError("There is no such terminal. Each ends with its turn.")
        return self._terminals[name]

    def _site(self) -> Site:
        """The agent works in the session's folder, wherever a `!cd` has gone."""
        return replace(self._backends.site(self._workspace), directory=str(self._workspace.root))

    def _excerpt(self, text: str, line: int, limit: int | None) -> str:
        lines = io.StringIO(mask(text, self._context.config)).readlines()
        return "".join(lines[line - 1 :][:limit])
