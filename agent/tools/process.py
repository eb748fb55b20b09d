"""The `process` tool: this conversation's background commands."""

import asyncio
from typing import Annotated, Any, Literal

import msgspec

from agent.models.base import ToolSpec
from agent.tools.base import ToolContext, ToolError, ToolResult
from approvals.actions import Action, Kind
from approvals.grant import Grant
from sandbox.processes import Job, ProcessError, Processes

DEFAULT_WAIT = 120
MAX_WAIT = 3600
MAX_WANTED = 500  # Characters in the text that is waited for.


class _Arguments(msgspec.Struct):
    action: Literal["list", "read", "wait", "stop"]
    id: int | None = None
    text: Annotated[str, msgspec.Meta(max_length=MAX_WANTED)] | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, le=MAX_WAIT)] | None = None


class ProcessTool:
    spec = ToolSpec(
        "process",
        "List, read the output of, wait for, or stop the background commands of this "
        "conversation. `wait` returns when the command ends or has printed a line with `text`.",
        {
            "type": "object",
            "properties": {
                "action": {"type": "string", "enum": ["list", "read", "wait", "stop"]},
                "id": {"type": "integer", "description": "Needed for all but list."},
                "text": {"type": "string", "description": "Exact text to wait for, no pattern."},
                "timeout": {
                    "type": "number",
                    "description": f"Seconds to wait: {DEFAULT_WAIT} unless given.",
                },
            },
            "required": ["action"],
        },
    )

    def __init__(self, processes: Processes) -> None:
        self._processes = processes

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        call = msgspec.convert(arguments, _Arguments, strict=False)
        if call.action == "list":
            return Action(Kind.READ, self.spec.name, "list background commands")
        verb = "wait for" if call.action == "wait" else call.action
        if call.id is None:
            raise ToolError(f"Give the id of the background command to {verb}.")
        waiting: dict[str, Any] = {}
        if call.action == "wait":
            waiting = {"text": (call.text or "").strip("\n"), "wait": call.timeout or DEFAULT_WAIT}
            if "\n" in waiting["text"]:
                raise ToolError("The text to wait for must be within one line.")
        return Action(
            Kind.WRITE if call.action == "stop" else Kind.READ,
            self.spec.name,
            f"{verb} background command {call.id}",
            detail=self._find(call.id, context).command,
            arguments={"id": call.id, **waiting},
        )

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        action = grant.spend()
        if "id" not in action.arguments:
            jobs = self._processes.jobs(context.caller.conversation.key)
            lines = [f"{job.id}: {job.state}: {job.command}" for job in jobs]
            return ToolResult("\n".join(lines) or "No background commands.")
        job, why = self._find(action.arguments["id"], context), ""
        if action.kind is Kind.WRITE:
            await self._processes.stop(job)
        elif seconds := action.arguments.get("wait"):
            why = await _wait(job, action.arguments["text"], seconds, context)
        text = "\n".join(filter(None, (job.state, why, job.running.text())))
        if job.ending:
            await self._processes.seen(job, context.caller)
        return ToolResult(text.rstrip())

    def _find(self, id: int, context: ToolContext) -> Job:
        try:
            return self._processes.find(context.caller.conversation.key, id)
        except ProcessError as error:
            raise ToolError(str(error)) from error


async def _wait(job: Job, text: str, seconds: float, context: ToolContext) -> str:
    """Returns why the wait is over, unless the command's state says that."""
    with job.running.output.watching(text) as line:
        over = asyncio.create_task(job.over.wait())
        spoken = asyncio.create_task(context.steering.spoken())
        any_of: list[asyncio.Future[Any]] = [line, over, spoken]
        try:
            done, _ = await asyncio.wait(
                any_of, timeout=seconds, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            over.cancel()
            spoken.cancel()
        if line.done():
            return f"[It printed: {line.result()}]"
    if job.ending:
        return "[It ended without printing that.]" if text else ""
    return "[The wait ended because the user wrote.]" if done else "[The wait timed out.]"
