"""What a job is, and its table. Ids and names are only ever values in a row, never paths."""

import secrets
from typing import Literal

import msgspec
from msgspec import Struct

from core.database import Db
from core.people import Chat, Conversation, Person
from gateway.access import targets
from gateway.services.cron.schedule import JobError, Schedule

KIND = "job"  # Of its runs.
MAX_PROMPT = 20_000
MAX_NAME = 80
MAX_SKILLS = 10
MAX_JOBS = 1000  # That are not completed.
KEPT_COMPLETED = 50  # For each creator.
#: Whoever has a shell on this machine, and so an owner.
OPERATOR = Person("terminal", "cli")


class Job(Struct, kw_only=True):
    prompt: str
    schedule: Schedule
    creator: Person = OPERATOR
    origin: Chat | None = None  # Where it was made.
    deliver: str = "origin"  # See `gateway.access.targets`.
    name: str = ""
    skills: tuple[str, ...] = ()
    runs_left: int | None = None  # None is no limit.
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(6))
    state: Literal["scheduled", "paused", "completed"] = "scheduled"
    paused_because: str = ""
    due: float | None = None  # The next run, while it is scheduled.
    failures: int = 0  # In a row.
    created_at: float = 0
    last_run_at: float | None = None
    last_outcome: str = ""
    last_output: str = ""

    @property
    def is_unreadable(self) -> bool:
        """Then this only stands in for its row, so that it can be listed and removed."""
        return not self.prompt

    @property
    def label(self) -> str:
        return f"job {self.id} ({self.name})"

    @property
    def conversation(self) -> Conversation:
        """Its creator's workspace, but no chat's history, YOLO or Session grants."""
        return Conversation(Chat(self.creator.platform, f"job:{self.id}"), self.creator.id)


_JOB = msgspec.json.Decoder(Job)


def add(db: Db, job: Job, now: float) -> Job:
    """Check and store a new job, whoever made it. Raises `GatehouseError`."""
    job.name = job.name.strip() or " ".join(job.prompt.split())[:40].strip()
    job.created_at = job.created_at or now
    check(job)
    if get(db, job.id):
        raise JobError(f"There is a job {job.id} already.")
    if count(db) >= MAX_JOBS:
        raise JobError(f"There are {MAX_JOBS} jobs, which is the limit. Remove one first.")
    if job.state == "scheduled":
        job.due = first_due(job, now)
    save(db, job)
    return job


def check(job: Job) -> None:
    if not job.prompt.strip():
        raise JobError("A job needs a prompt, which says what to do.")
    for what, text, limit in (
        ("prompt", job.prompt, MAX_PROMPT),
        ("name", job.name, MAX_NAME),
        ("id", job.id, MAX_NAME),
        *(("skill's name", skill, MAX_NAME) for skill in job.skills),
    ):
        if len(text) > limit:
            raise JobError(f"A job's {what} has at most {limit:,} characters. Shorten it.")
        if "\0" in text or text.encode(errors="replace").decode() != text:
            raise JobError(f"The {what} is not text. Write it in UTF-8.")
    if len(job.skills) > MAX_SKILLS:
        raise JobError(f"A job has at most {MAX_SKILLS} skills.")
    if job.state == "scheduled" and job.runs_left is not None and not 0 < job.runs_left < 2**31:
        raise JobError("The number of runs must be from 1 to 2,147,483,647.")
    targets.split(job.deliver)


def first_due(job: Job, now: float) -> float:
    due = job.schedule.after(now)
    if due is None:
        raise JobError(f"{job.schedule.text} has passed: it is now {job.schedule.clock(now)}.")
    return due


def save(db: Db, job: Job) -> None:
    if job.state != "scheduled":
        job.due = None
    db.execute(
        "INSERT INTO jobs VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
        " SET state = excluded.state, due = excluded.due, job = excluded.job",
        (job.id, job.creator.key, job.state, job.due, msgspec.json.encode(job)),
    )


def delete(db: Db, job_id: str) -> None:
    db.execute("DELETE FROM jobs WHERE id = ?", (job_id,))


def get(db: Db, job_id: str) -> Job | None:
    return next(iter(_select(db, "id = ?", job_id)), None)


def every(db: Db, creator: Person | None = None) -> list[Job]:
    """Oldest first."""
    return _select(db, "creator = ?", creator.key) if creator else _select(db, "1")


def count(db: Db, creator: Person | None = None) -> int:
    query = "SELECT count(*) FROM jobs WHERE state != 'completed' AND (?1 IS NULL OR creator = ?1)"
    return int(db.execute(query, (creator and creator.key,)).fetchone()[0])


def due_ids(db: Db, now: float) -> list[str]:
    return [id for (id,) in db.execute("SELECT id FROM jobs WHERE due <= ? ORDER BY rowid", (now,))]


def pause_row(db: Db, job_id: str) -> None:
    """For a job that cannot be read. What is stored of it stays as it is."""
    db.execute("UPDATE jobs SET state = 'paused', due = NULL WHERE id = ?", (job_id,))


def next_due(db: Db) -> float | None:
    moment: float | None = db.execute("SELECT min(due) FROM jobs WHERE due NOT NULL").fetchone()[0]
    return moment


def _select(db: Db, where: str, *values: object) -> list[Job]:
    rows = db.execute(f"SELECT id, creator, job FROM jobs WHERE {where} ORDER BY rowid", values)
    return [_read(*row) for row in rows]


def _read(job_id: str, creator: str, stored: bytes) -> Job:
    """One damaged row must not hide the other jobs."""
    try:
        return _JOB.decode(stored)
    except (msgspec.DecodeError, UnicodeError, TypeError):
        platform, _, user = creator.partition(":")
        return Job(
            id=job_id,
            name="unreadable",
            prompt="",
            schedule=Schedule("once"),
            creator=Person(platform, user),
            state="paused",
            paused_because="as its row is damaged",
        )
