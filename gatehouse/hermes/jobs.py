"""Cron jobs. One that would not do here what it did in Hermes arrives paused."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct, structs

from core.config.schema import Config
from core.errors import GatehouseError
from core.people import Chat, Person
from gatehouse.hermes.move import Move
from gatehouse.hermes.people import PLATFORM_NAMES
from gateway.services.cron import jobs, manage, schedule
from pairing import ids

_LACKING = (
    *("script", "no_agent", "context_from", "enabled_toolsets", "workdir"),
    *("model", "provider", "base_url"),
)


class _Schedule(Struct):
    kind: str
    run_at: str | None = None
    minutes: float | None = None
    expr: str | None = None


class _Repeat(Struct):
    times: int | None = None
    completed: int | None = None


class _Origin(Struct):
    platform: str
    chat_id: str | int
    thread_id: str | int | None = None
    user_id: str | int | None = None


class _Job(Struct):
    id: str
    schedule: _Schedule
    name: str | None = None
    prompt: str | None = None
    skills: list[str] | str | None = None
    skill: str | None = None
    enabled: bool = True
    state: str | None = None
    paused_reason: str | None = None
    repeat: _Repeat | None = None
    deliver: list[str] | str | None = None
    origin: _Origin | None = None
    next_run_at: str | None = None


def carry(move: Move, config: Config) -> None:
    path = move.source / "cron/jobs.json"
    listed = move.read_json(path) or []
    listed = listed.get("jobs") if isinstance(listed, dict) else listed
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise GatehouseError(f"{path} should hold a list of jobs. Mend it.")
    for number, fields in enumerate(listed, 1):
        label = f"Job {fields.get('id') or number} ({str(fields.get('name') or '')[:80]})"
        try:
            old = msgspec.convert(fields, _Job, strict=False)
            if move.recall(f"job:{old.id}") is not None:
                continue
            job = _convert(old, config, move.now)
            if job.state == "completed":
                raise GatehouseError("It has finished.")
            if why := _doubt(old, fields, job, config, move.now):
                job.state, job.paused_because = "paused", why
            jobs.add(move.db, job, move.now)
        except (GatehouseError, ValueError) as error:
            move.report.left.append(f"{label}: {error}")
            continue
        move.remember(f"job:{job.id}")
        move.report.carried.append(f"{label}, {job.state}")
        if why:
            move.report.review.append(f"{label} is paused. {why}")
        elif fault := _undeliverable(move, config, job):
            move.report.review.append(f"{label} cannot deliver to {job.deliver}. {fault}")


def _convert(old: _Job, config: Config, now: float) -> jobs.Job:
    when = old.schedule
    texts = {"once": when.run_at, "interval": f"every {when.minutes}m", "cron": when.expr}
    timing = schedule.parse(texts.get(when.kind) or when.kind, config.timezone, now)
    if timing.kind == "interval" and old.next_run_at:  # Keep its time of day.
        timing = structs.replace(timing, at=datetime.fromisoformat(old.next_run_at).timestamp())
    skills = _listed(old.skills or old.skill)
    job = jobs.Job(
        id=old.id,
        name=(old.name or "")[: jobs.MAX_NAME],
        prompt=old.prompt or ("Follow the attached skills." if skills else ""),
        schedule=timing,
        skills=tuple(skills),
        deliver=",".join(_listed(old.deliver)) or "local",
    )
    if origin := old.origin:
        platform = PLATFORM_NAMES.get(origin.platform, origin.platform)
        job.origin = Chat(platform, str(origin.chat_id), str(origin.thread_id or ""))
        if origin.user_id:
            job.creator = Person(platform, ids.normalize(platform, str(origin.user_id)))
    if old.repeat and old.repeat.times:
        job.runs_left = max(old.repeat.times - (old.repeat.completed or 0), 0)
    if old.state == "completed" or job.runs_left == 0:
        job.state = "completed"
    elif old.state == "paused" or not old.enabled:
        job.state, job.paused_because = "paused", old.paused_reason or "It was paused in Hermes."
    return job


def _doubt(old: _Job, fields: dict[str, Any], job: jobs.Job, config: Config, now: float) -> str:
    if lacking := [name for name in _LACKING if fields.get(name)]:
        return f"A job here has no {', '.join(lacking)}, so check it before you resume it."
    if old.origin and not old.origin.user_id:
        return "Hermes did not record who made it, and here it would run as an owner's."
    if job.schedule.after(now) is None:
        return "Its time has passed."
    named = {each.partition(":")[0].strip().lower() for each in job.deliver.split(",")}
    named |= {job.origin.platform} if job.origin else set()
    if absent := named - {"local", "origin", "all", *ids.SPELLINGS, *config.other_platforms}:
        return f"There is no platform {', '.join(sorted(absent))} here."
    return ""


def _undeliverable(move: Move, config: Config, job: jobs.Job) -> str:
    """No reason to pause it: the gateway's own environment may have what is missing."""
    try:
        manage.chats_for(move.db, config, job)
    except GatehouseError as error:
        return str(error)
    return ""


def _listed(value: list[str] | str | None) -> list[str]:
    return [value] if isinstance(value, str) and value else list(value or ())
