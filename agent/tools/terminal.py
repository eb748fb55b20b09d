"""The `terminal` tool: one shell command."""

import asyncio
import os
from typing import Annotated, Any

import msgspec

from agent.models.base import ToolSpec
from agent.tools.base import ToolContext, ToolError, ToolResult
from approvals.actions import Action, Caller, Kind, Place, Surface
from approvals.grant import Grant
from core.errors import GatehouseError
from core.replies import Reply
from sandbox.backends import Backends
from sandbox.commands.script import absolute
from sandbox.processes import Processes

MAX_TIMEOUT = 86400


class _Arguments(msgspec.Struct):
    command: str
    host: bool | None = None
    background: bool | None = None
    network: bool | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, le=MAX_TIMEOUT)] | None = None
    workdir: str | None = None


class TerminalTool:
    spec = ToolSpec(
        "terminal",
        "Run a bash command, with no input, and get its exit status and output. It runs in a "
        "sandbox where one is in force, and can then write only in the workspace and $TMPDIR. "
        "Files and `cd` last between calls; variables and anything started with `&` do not.",
        {
            "type": "object",
            "properties": {
                "command": {"type": "string"},
                "host": {
                    "type": "boolean",
                    "description": "Run outside the sandbox. A person must approve it.",
                },
                "network": {"type": "boolean", "description": "Only when a result says to."},
                "background": {
                    "type": "boolean",
                    "description": "For servers and long jobs: return at once. See `process`.",
                },
                "timeout": {"type": "number", "description": "Seconds before it is stopped."},
                "workdir": {"type": "string", "description": "The folder for this command."},
                "purpose": {"type": "string", "description": "Why, in a line, for an approver."},
            },
            "required": ["command"],
        },
    )

    def __init__(self, backends: Backends, processes: Processes) -> None:
        self._backends, self._processes = backends, processes

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        call = msgspec.convert(arguments, _Arguments, strict=False)
        site = self._backends.site(context.workspace)
        if not call.command.strip():
            raise ToolError("The command is empty.")
        if call.host and site.place is Place.SANDBOX and not site.has_host:
            raise ToolError(f"Commands run in {site.backend}, which has no way to the host.")
        try:
            directory = absolute(call.workdir or ".", site.directory, site.user_home)
        except GatehouseError as error:
            raise ToolError(str(error)) from error
        private = (
            site.has_host and directory == context.workspace.directory and directory[:5] == "/tmp/"
        )
        if call.host and private and not await asyncio.to_thread(os.path.isdir, directory):
            raise ToolError(f"{directory} is in the sandbox's own /tmp. Give another workdir.")
        action = Action(
            Kind.COMMAND,
            self.spec.name,
            call.command,
            directory,
            Place.HOST if call.host else site.place,
            detail="Keeps running in the background." if call.background else "",
            arguments={
                "backend": site.backend,
                "background": bool(call.background),
                "timeout": call.timeout,
                "network": bool(call.network),
            },
        )
        try:
            return await self._backends.foresee(action, context.workspace)
        except GatehouseError as error:
            raise ToolError(str(error)) from error

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        timeout = grant.action.arguments.get("timeout")
        try:
            if grant.action.arguments.get("background"):
                job = await self._processes.start(
                    grant, context.workspace, context.caller, context.tell, timeout
                )
                then = _what_follows(context.caller)
                return ToolResult(f"Started background command {job.id}. {then}")
            outcome = await self._backends.run(grant, context.workspace, timeout=timeout)
        except GatehouseError as error:
            raise ToolError(str(error)) from error
        if outcome.limit:
            await context.tell(Reply.plain(f"⚠ A command used too much. {outcome.limit}"))
        return ToolResult(outcome.text, failed=outcome.status != 0)


def _what_follows(caller: Caller) -> str:
    if caller.surface is not Surface.CHAT:
        return "It ends with this run. Use `process` to wait for it."
    if caller.agent:
        return "Use `process` to wait for it. Once you have reported, only your requester is told."
    return "You are told when it ends, also after this turn, so you need not wait."
