"""The `execute_code` tool: a Python program, with a stricter environment than the shell's."""

from typing import Any

import msgspec

from agent.models.base import ToolSpec
from agent.tools.base import ToolContext, ToolError, ToolResult
from approvals.actions import Action, Effect, Finding, Kind, Place
from approvals.grant import Grant
from core.errors import GatehouseError
from core.replies import Reply
from sandbox.backends import Backends
from sandbox.commands.script import check_text

_UNCONFINED = Finding(
    "execute_code", Effect.ASK, "runs a Python program with no sandbox", reaches_out=True
)


class _Arguments(msgspec.Struct):
    code: str


class CodeTool:
    spec = ToolSpec(
        "execute_code",
        "Run a Python 3 program in the working directory and get what it prints. Only files last "
        "between calls.",
        {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
    )

    def __init__(self, backends: Backends) -> None:
        self._backends = backends

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        code = msgspec.convert(arguments, _Arguments).code
        if not code.strip():
            raise ToolError("The code is empty.")
        try:
            check_text(code)
        except GatehouseError as error:
            raise ToolError(str(error)) from error
        site = self._backends.site(context.workspace)
        return Action(
            Kind.CODE,
            self.spec.name,
            code,
            site.directory,
            site.place,
            arguments={"backend": site.backend},
            findings=(_UNCONFINED,) if site.place is Place.HOST or site.fault else (),
        )

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        try:
            outcome = await self._backends.run(grant, context.workspace)
        except GatehouseError as error:
            raise ToolError(str(error)) from error
        if outcome.limit:
            await context.tell(Reply.plain(f"⚠ A program used too much. {outcome.limit}"))
        return ToolResult(outcome.text, failed=outcome.status != 0)
