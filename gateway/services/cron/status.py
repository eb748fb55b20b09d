"""Jobs as people see them: in a chat, at the command line, in the console and for health."""

from msgspec import Struct

from approvals.actions import Place
from approvals.standing import job_grants
from core.config.schema import Config
from core.database import Db
from core.redaction import mask
from core.replies import Block, Reply
from core.visible import visible, visible_line
from gateway.services.cron import jobs
from gateway.services.cron.jobs import Job
from gateway.services.runs import sql as runs

NO_GATEWAY = "No gateway is running, so it waits for `gatehouse gateway run`."
_SHOWN_RUNS = 5


class Blocked(Struct, frozen=True):
    id: str
    what: str
    place: str
    why: str
    grantable: bool
    granted_by: str  # Empty until it is granted.
    granted_at: float | None
    used_at: float | None


class JobStatus(Struct, frozen=True):
    """Secrets are masked. The text is still its author's, so escape it."""

    id: str
    name: str
    state: str  # scheduled, running (or queued), paused or completed
    paused_because: str
    schedule: str
    timezone: str
    next_run_at: float | None
    last_run_at: float | None
    last_outcome: str  # ok, silent, blocked or failed; empty before the first run
    last_output: str
    failures: int  # In a row.
    runs_left: int | None
    creator: str
    deliver: str
    prompt: str
    skills: tuple[str, ...]
    blocked: list[Blocked]


def statuses(db: Db, config: Config) -> list[JobStatus]:
    """Everyone's jobs, so for owners only. In the daemon, call it with `Store.scan`."""
    return [status(db, config, job) for job in jobs.every(db)]


def status(db: Db, config: Config, job: Job) -> JobStatus:
    return JobStatus(
        job.id,
        mask(job.name, config),
        _state(db, job),
        job.paused_because,
        job.schedule.text,
        job.schedule.zone,
        job.due,
        job.last_run_at,
        job.last_outcome,
        job.last_output,
        job.failures,
        job.runs_left,
        job.creator.key,
        job.deliver,
        mask(job.prompt, config),
        job.skills,
        [
            Blocked(
                each.id,
                each.action.text,
                each.action.place.value,
                each.why,
                bool(each.grantable),
                each.granted_by,
                each.granted_at,
                each.used_at,
            )
            for each in job_grants.of_job(db, job.id)
        ],
    )


def summary(db: Db, config: Config, job: Job) -> str:
    zone = f" ({job.schedule.zone})" if job.schedule.zone and job.schedule.kind == "cron" else ""
    facts = ["running or queued"] if _state(db, job) == "running" else []
    facts += [f"{job.state} {job.paused_because}".strip(), f"{job.schedule.text}{zone}"]
    facts += [f"next {job.schedule.clock(job.due)}"] if job.due else []
    facts += [f"last run {job.last_outcome}"] if job.last_outcome else []
    return visible_line(mask(f"{job.id} {job.name}: {'; '.join(facts)}", config))


def outcome(db: Db, config: Config, job: Job, done: str) -> str:
    if done == "Removed":
        return visible_line(mask(f"Removed {job.label}.", config))
    return f"{done} job {summary(db, config, job)}"


def details(db: Db, config: Config, job: Job) -> Reply:
    lines = [f"Made by {job.creator.label}. Delivers to {job.deliver}."]
    lines += [f"Skills: {', '.join(job.skills)}"] if job.skills else []
    lines += [f"Runs left: {job.runs_left}"] if job.runs_left is not None else []
    recent = runs.outcomes(db, jobs.KIND, job.id)[:_SHOWN_RUNS]
    lines += [f"{job.schedule.clock(at)}: {outcome}" for at, outcome in recent]
    blocks = [
        Block("plain", "\n".join([summary(db, config, job), *map(visible_line, lines)])),
        Block("code", visible(mask(job.prompt, config))),
    ]
    if job.last_output:
        blocks += [Block("plain", "Last output:"), Block("code", visible(job.last_output))]
    for entry in job_grants.of_job(db, job.id):
        standing = f"blocked, {'can' if entry.grantable else 'cannot'} be granted"
        standing = f"granted by {entry.granted_by}" if entry.granted_by else standing
        blocks += [Block("plain", f"{entry.id}: {standing}"), *action_blocks(entry)]
    return Reply(tuple(blocks))


def action_blocks(entry: job_grants.Entry) -> list[Block]:
    action = entry.action
    place = "the host, with no sandbox" if action.place is Place.HOST else "the sandbox"
    where = f"Where: {place}{f', in {action.directory}' if action.directory else ''}"
    return [
        *(Block("code", visible(text)) for text in (action.text, action.detail) if text),
        Block("plain", f"Why: {visible_line(entry.why)}\n{visible_line(where)}"),
    ]


def _state(db: Db, job: Job) -> str:
    return "running" if runs.waiting(db, jobs.KIND, job.id) else job.state
