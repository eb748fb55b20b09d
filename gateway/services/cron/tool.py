"""The `cronjob` tool."""

import time
from collections.abc import Callable, Iterable
from typing import Any, Literal

import msgspec

from agent.models.base import ToolSpec
from agent.tools.base import Tool, ToolContext, ToolResult
from agent.tools.toolset import Toolset
from approvals.actions import Action, Effect, Finding, Kind, Surface
from approvals.grant import Grant
from approvals.standing import job_grants
from core.config.source import ConfigSource
from core.database import Db
from core.replies import Block, Reply
from core.store import Store
from gateway.services.cron import status
from gateway.services.cron.jobs import Job
from gateway.services.cron.manage import Fields, Manager
from gateway.services.cron.schedule import Schedule

_MAX_LISTED = 100
_UNASKED = Finding(
    "scheduled job", Effect.ASK, "the job may do things that would need approval in this chat"
)
_TEXT = {"type": "string"}
_DONE = {
    "create": "Scheduled",
    "update": "Edited",
    "pause": "Paused",
    "resume": "Resumed",
    "run": "Queued",
    "remove": "Removed",
}


class _Arguments(Fields, kw_only=True, forbid_unknown_fields=True):
    action: Literal["create", "list", "show", "update", "pause", "resume", "run", "remove"]
    job_id: str | None = None

    @property
    def fields(self) -> Fields:
        """Models fill the arguments that they do not need with empty text."""
        given = {name: getattr(self, name) for name in Fields.__struct_fields__}
        return Fields(**{name: value for name, value in given.items() if value != ""})


class CronTools(Toolset):
    def tools(self, context: ToolContext) -> Iterable[Tool]:
        """Only where a person is asking: no job, route or API client makes or changes jobs."""
        return self._tools if context.caller.surface in (Surface.CHAT, Surface.SINGLE_QUERY) else ()


class CronTool:
    spec = ToolSpec(
        "cronjob",
        "Manage the user's scheduled jobs. A job's prompt runs with no memory of this chat and "
        "nobody watching, so it must stand alone. Its answer is delivered to this chat. "
        "`list` also tells the time in the zone that schedules use.",
        {
            "type": "object",
            "properties": {
                "action": {"type": "string", "enum": ["list", "show", *_DONE]},
                "job_id": _TEXT,
                "schedule": _TEXT
                | {"description": "`in 30m`, `every 2h`, `0 9 * * 1-5` or `2030-01-31 09:00`"},
                "prompt": _TEXT,
                "name": _TEXT,
                "timezone": _TEXT
                | {"description": "Such as Europe/Berlin, if the user names one."},
                "deliver": _TEXT
                | {"description": "origin (default), local (nowhere) or PLATFORM:CHAT[:THREAD]"},
                "skills": {"type": "array", "items": _TEXT},
                "repeat": {"type": "integer", "description": "How many runs. 0 is no limit."},
            },
            "required": ["action"],
        },
    )

    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        jobs_changed: Callable[[], None],
        *,
        runs_jobs: bool,
    ) -> None:
        """Without `runs_jobs`, this process only stores them for the daemon."""
        self._store, self._source = store, source
        self._jobs_changed, self._runs_jobs = jobs_changed, runs_jobs

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        call = msgspec.convert(arguments, _Arguments, strict=False)
        return await self._store.scan(self._plan, call, context)

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        call = msgspec.convert(grant.spend().arguments, _Arguments)
        if call.action not in _DONE:
            return ToolResult(await self._store.scan(self._read, call, context))
        line = await self._store.write(self._change, call, context)
        self._jobs_changed()
        # Said by the gateway, so that no model can leave a job behind unnoticed.
        await context.tell(Reply((Block("plain", f"⏰ {line}"),)))
        idle = "" if self._runs_jobs else " Jobs run only while `gatehouse gateway run` does."
        return ToolResult(f"{line}{idle}")

    def _plan(self, db: Db, call: _Arguments, context: ToolContext) -> Action:
        if call.action not in _DONE:
            arguments = msgspec.to_builtins(call)
            return Action(Kind.READ, "cronjob", f"cronjob {call.action}", arguments=arguments)
        manager = self._manager(db, context)
        if call.action == "create":
            job, text = manager.draft(call.fields), "cronjob create"
        else:
            job = manager.find(call.job_id or "")
            call.job_id, text = job.id, f"cronjob {call.action} {job.id}"
            job = manager.amended(job, call.fields) if call.action == "update" else job
        detail = f"{job.schedule.text}, delivered to {job.deliver}:\n{job.prompt}"
        findings = (_UNASKED,) if self._outranks_this_chat(db, call, job, context) else ()
        arguments = msgspec.to_builtins(call)
        return Action(
            Kind.WRITE, "cronjob", text, "", detail=detail, arguments=arguments, findings=findings
        )

    def _outranks_this_chat(self, db: Db, call: _Arguments, job: Job, context: ToolContext) -> bool:
        if call.action in ("pause", "remove"):
            return False
        has_grants = any(each.granted_by for each in job_grants.of_job(db, job.id))
        return context.config.approvals.cron_mode == "approve" or (
            has_grants and call.action != "update"  # An edit voids them.
        )

    def _read(self, db: Db, call: _Arguments, context: ToolContext) -> str:
        manager, config = self._manager(db, context), context.config
        if call.action == "show":
            return status.details(db, config, manager.find(call.job_id or "")).text
        found, now = manager.visible(), Schedule("once", config.timezone).clock(manager.now)
        lines = [status.summary(db, config, job) for job in found[-_MAX_LISTED:]]
        return "\n".join([f"It is {now}. There are {len(found)} job(s).", *lines])

    def _change(self, db: Db, call: _Arguments, context: ToolContext) -> str:
        manager = self._manager(db, context)
        if call.action == "create":
            job = manager.add(call.fields)
        elif call.action == "update":
            job = manager.edit(manager.find(call.job_id or ""), call.fields)
        else:
            job = getattr(manager, call.action)(manager.find(call.job_id or ""))
        return status.outcome(db, context.config, job, _DONE[call.action])

    def _manager(self, db: Db, context: ToolContext) -> Manager:
        caller = context.caller
        chat = caller.conversation.chat if caller.surface is Surface.CHAT else None
        config = self._source.current
        return Manager(db, config, time.time(), caller.person, caller.role, chat)
