"""The `process` tool: this conversation's background commands."""

from typing import Any, Literal

import msgspec

from agent.models.base import ToolSpec
from agent.tools.base import ToolContext, ToolError, ToolResult
from approvals.actions import Action, Kind
from approvals.grant import Grant
from sandbox.processes import Job, ProcessError, Processes


class _Arguments(msgspec.Struct):
    action: Literal["list", "read", "stop"]
    id: int | None = None


class ProcessTool:
    spec = ToolSpec(
        "process",
        "List, read the output of, or stop the background commands of this conversation.",
        {
            "type": "object",
            "properties": {
                "action": {"type": "string", "enum": ["list", "read", "stop"]},
                "id": {"type": "integer", "description": "Needed to read or stop."},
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
        if call.id is None:
            raise ToolError(f"Give the id of the background command to {call.action}.")
        return Action(
            Kind.WRITE if call.action == "stop" else Kind.READ,
            self.spec.name,
            f"{call.action} background command {call.id}",
            detail=self._find(call.id, context).command,
            arguments={"id": call.id},
        )

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        action = grant.spend()
        if "id" not in action.arguments:
            jobs = self._processes.jobs(context.caller.conversation.key)
            lines = [f"{job.id}: {job.state}: {job.command}" for job in jobs]
            return ToolResult("\n".join(lines) or "No background commands.")
        job = self._find(action.arguments["id"], context)
        if action.kind is Kind.WRITE:
            await self._processes.stop(job)
        return ToolResult(f"{job.state}\n{job.running.text()}".rstrip())

    def _find(self, id: int, context: ToolContext) -> Job:
        try:
            return self._processes.find(context.caller.conversation.key, id)
        except ProcessError as error:
            raise ToolError(str(error)) from error
