"""The `delegate` tool."""

import asyncio
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
from msgspec import Meta, structs

from agent import history
from agent.builtin import BuiltinAgent
from agent.delegation.listening import SubListener
from agent.delegation.subturn import SubTurn, prompt_for
from agent.models.base import ToolSpec
from agent.tools.base import Resumable, Tool, ToolContext, ToolError, ToolResult
from agent.tools.toolset import Toolset
from approvals.actions import Action, Kind
from approvals.grant import Grant
from core.replies import Reply

MAX_IN_A_TURN = 32
MAX_TASK_CHARACTERS = 20_000


class _Task(msgspec.Struct):
    name: Annotated[str, Meta(pattern=r"\A\w[\w .-]{0,39}\Z")]
    task: Annotated[str, Meta(pattern=r"\S", max_length=MAX_TASK_CHARACTERS)]


class _Arguments(msgspec.Struct):
    tasks: Annotated[list[_Task], Meta(min_length=1)]


class DelegateTool(Resumable):
    spec = ToolSpec(
        "delegate",
        "Hand independent tasks to sub-agents, which work side by side in this workspace, and get "
        "their reports. They see nothing of this conversation, so put all they need in the task.",
        {
            "type": "object",
            "properties": {
                "tasks": {
                    "type": "array",
                    "items": {
                        "type": "object",
                        "properties": {
                            "name": {"type": "string", "description": "A word or two."},
                            "task": {"type": "string"},
                        },
                        "required": ["name", "task"],
                    },
                }
            },
            "required": ["tasks"],
        },
    )

    def __init__(self, agent: BuiltinAgent) -> None:
        """`agent` lacks this tool, so a sub-agent cannot delegate."""
        self._agent = agent

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        tasks = msgspec.convert(arguments, _Arguments).tasks
        names = [each.name for each in tasks]
        if len(set(names)) < len(names):
            raise ToolError("Give each sub-agent a name of its own.")
        if len(tasks) > (most := context.config.agent.max_subagents):
            raise ToolError(f"At most {most} sub-agents work at once. Give fewer tasks.")
        earlier = self._agent.store.peek(history.parts, context.caller)
        others = [key for key in earlier if f"/{context.call}/" not in key]
        if len(others) + len(tasks) > MAX_IN_A_TURN:
            raise ToolError(f"A turn may have {MAX_IN_A_TURN} sub-agents. Do the rest yourself.")
        return Action(
            Kind.READ,  # It changes nothing. Each call of theirs passes the gate by itself.
            self.spec.name,
            f"delegate to {', '.join(names)}",
            detail="\n\n".join(f"{each.name}: {each.task}" for each in tasks),
            arguments={"tasks": [[each.name, each.task] for each in tasks]},
        )

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        tasks: dict[str, str] = dict(grant.spend().arguments["tasks"])
        waits = dict.fromkeys(tasks, False)
        try:
            async with asyncio.TaskGroup() as group:
                running = [
                    group.create_task(self._one(number, name, task, waits, context))
                    for number, (name, task) in enumerate(tasks.items())
                ]
        except ExceptionGroup as faults:  # Such as the store's, which the caller knows by its type.
            raise faults.exceptions[0] from None
        if warnings := [line for each in running for line in each.result()[1]]:
            await context.tell(Reply.plain("\n".join(warnings)))
        return ToolResult("\n\n".join(each.result()[0] for each in running))

    async def _one(
        self, number: int, name: str, task: str, waits: dict[str, bool], context: ToolContext
    ) -> tuple[str, list[str]]:
        """Its report, and its warnings for the person."""
        if (whole := context.whole) is None:
            raise ToolError("Only a turn of the built-in agent can delegate.")
        # The person, role, conversation and turn stay, so the gate treats it as its requester.
        caller = structs.replace(context.caller, agent=name, part=f"{context.call}/{number}")
        agent, listener = self._agent, SubListener(whole.listener, name, waits)
        parts = agent.store, context.config, agent.gate, agent.backends, agent.models
        prompt = prompt_for(task, context.steering)
        try:
            turn = SubTurn(*parts, agent.toolsets, caller, prompt, listener, whole)
            report = await turn.report()
        finally:
            listener.leave()
        return f"## {name}\n{report}", [f"⚠ Sub-agent {name}: {each}" for each in turn.warnings]


class DelegationTools(Toolset):
    def __init__(self, agent: BuiltinAgent) -> None:
        super().__init__(DelegateTool(agent))

    def tools(self, context: ToolContext) -> Iterable[Tool]:
        return self._tools if context.config.agent.max_subagents else ()
