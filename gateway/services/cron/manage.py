"""What a person may do with jobs. The tool, `/cron` and the command line all come through here."""

from dataclasses import dataclass

import msgspec
from msgspec import Struct

from agent import history
from approvals.standing import job_grants
from core import audit
from core.config.schema import Config
from core.database import Db
from core.people import Chat, Person, Role
from core.redaction import mask
from gateway.access import targets
from gateway.access.allowlists import LOCAL_PLATFORMS
from gateway.access.authorization import authorize
from gateway.services.cron import jobs, schedule
from gateway.services.cron.jobs import Job
from gateway.services.cron.schedule import JobError
from gateway.services.runs import sql as runs
from pairing import ids

MAX_JOBS_FOR_A_USER = 20
MANUAL = "manual"  # The input of a run that someone asked for.


class Fields(Struct, kw_only=True):
    """None leaves a field as it is."""

    schedule: str | None = None
    prompt: str | None = None
    name: str | None = None
    deliver: str | None = None
    timezone: str | None = None
    skills: tuple[str, ...] | None = None
    repeat: int | None = None  # 0 is no limit.


def creator_role(db: Db, config: Config, job: Job) -> Role | None:
    """The rights that a job has just now. A guest's has none."""
    role = authorize(db, config, job.creator, job.origin).role
    return None if role is Role.GUEST else role


def chats_for(db: Db, config: Config, job: Job) -> list[Chat]:
    """Raises `GatehouseError` if a target leads nowhere, or is not its creator's to write to."""
    named = targets.split(job.deliver)
    if job.origin is None:  # No chat made it, and its output must not vanish.
        named = ["owners" if each == "origin" else each for each in named]
    chats = targets.resolve(db, config, ",".join(named), job.origin)
    own = (job.origin, Chat.direct(job.creator.platform, job.creator.id))
    if any(chat not in own for chat in chats) and creator_role(db, config, job) is not Role.OWNER:
        raise JobError(
            "Only an owner's job can deliver to anywhere but the chat that it was made in "
            "(origin) or its creator's own."
        )
    return chats


@dataclass(frozen=True)
class Manager:
    """One person's hand on the jobs, within one transaction. Methods raise `GatehouseError`."""

    db: Db
    config: Config
    now: float
    person: Person = jobs.OPERATOR
    role: Role = Role.OWNER
    chat: Chat | None = None

    def visible(self) -> list[Job]:
        found = jobs.every(self.db, None if self.role is Role.OWNER else self.person)
        if self.chat and self.chat.id != self.person.id:  # Others read what is said in a group.
            return [job for job in found if job.origin and job.origin.id == self.chat.id]
        return found

    def find(self, reference: str) -> Job:
        """By id or name. Someone else's job is answered just as a missing one."""
        visible, wanted = self.visible(), reference.strip().casefold()
        found = [job for job in visible if job.id.casefold() == wanted]
        found = found or [job for job in visible if job.name.casefold() == wanted]
        if len(found) > 1:
            ids = ", ".join(job.id for job in found[:10])
            raise JobError(f"Several jobs have that name. Give one id: {ids}.")
        if not found:
            raise JobError(f"There is no job {reference[:80]!r}. List the jobs to see their ids.")
        return found[0]

    def draft(self, fields: Fields) -> Job:
        """The job that `add` would store."""
        if not fields.schedule:
            raise JobError(f"A job needs a schedule. {schedule.FORMS}")
        job = Job(
            prompt="",
            schedule=schedule.Schedule("once", self.config.timezone),
            # A platform's roles cannot be looked up when the job runs, so they do not count.
            creator=msgspec.structs.replace(self.person, roles=()),
            origin=self.chat,
            deliver="origin" if self.chat else "owners",
        )
        if creator_role(self.db, self.config, job) is None:
            raise JobError("Only someone who is paired or listed by id can schedule a job.")
        self._check_room()
        return self.amended(job, fields)

    def amended(self, job: Job, fields: Fields) -> Job:
        """The job that `edit` would store."""
        given = msgspec.structs.asdict(fields)
        if all(value is None for value in given.values()):
            raise JobError(f"Say what to change: {', '.join(given)}.")
        plain = ("prompt", "name", "deliver", "skills")
        job = msgspec.structs.replace(job, **{k: given[k] for k in plain if given[k] is not None})
        if fields.repeat is not None:
            job.runs_left = fields.repeat or None
        if fields.schedule is not None or fields.timezone is not None:
            zone = job.schedule.zone if fields.timezone is None else fields.timezone.strip()
            if fields.schedule is None:
                job.schedule = job.schedule.in_zone(zone)
            else:
                job.schedule = schedule.parse(fields.schedule, zone, self.now)
                if job.state == "completed":
                    self._check_room()
                    job.state, job.runs_left = "scheduled", job.runs_left or None
            if job.state != "completed":
                job.due = jobs.first_due(job, self.now)
        jobs.check(job)
        chats_for(self.db, self.config, job)
        return job

    def add(self, fields: Fields) -> Job:
        job = jobs.add(self.db, self.draft(fields), self.now)
        completed = [each for each in jobs.every(self.db, job.creator) if each.state == "completed"]
        for old in completed[: -jobs.KEPT_COMPLETED]:
            self.remove(old)
        return self._done(job, "added")

    def edit(self, job: Job, fields: Fields) -> Job:
        self._give_back_last_run(job, even_if_acted=False)
        job = self.amended(job, fields)
        job.failures = 0
        self._void(job)
        return self._done(job, "edited")

    def pause(self, job: Job, because: str = "") -> Job:
        self._give_back_last_run(job, even_if_acted=True)
        runs.cancel(self.db, jobs.KIND, job.id)
        if job.state == "scheduled":
            job.state, job.paused_because = "paused", because or f"by {self.person.key}"
        return self._done(job, "paused")

    def resume(self, job: Job) -> Job:
        if job.state == "completed" or job.runs_left == 0:
            raise JobError("That job has completed. Give it a new schedule, or run it by hand.")
        self._check_runnable(job)
        if job.state == "paused":
            job.state, job.paused_because, job.failures = "scheduled", "", 0
            job.due = job.schedule.after(self.now) or self.now
        return self._done(job, "resumed")

    def run(self, job: Job) -> Job:
        self._check_runnable(job)
        if runs.waiting(self.db, jobs.KIND, job.id):
            raise JobError("That job is running or queued already.")
        runs.add(self.db, jobs.KIND, job.id, MANUAL, self.now)
        return self._done(job, "queued")

    def remove(self, job: Job) -> Job:
        self._void(job)
        self._done(job, "removed")
        runs.forget(self.db, jobs.KIND, job.id)
        history.forget(self.db, job.conversation.key)
        jobs.delete(self.db, job.id)
        return job

    def grant(self, entry_id: str) -> job_grants.Entry:
        if not may_grant(self.db, self.config, self.person, self.chat):
            raise JobError("Only an owner who answers approval requests can grant this.")
        entry = self._entry(entry_id)
        if not entry.grantable:
            raise JobError("That cannot be granted ahead of time.")
        if not entry.granted_by:
            job_grants.grant(self.db, entry, by=self.person.key, now=self.now)
        return entry

    def revoke(self, entry_id: str) -> job_grants.Entry:
        entry = self._entry(entry_id)
        if not entry.granted_by:
            raise JobError("That has not been granted.")
        job_grants.revoke(self.db, entry, by=self.person.key, now=self.now)
        return entry

    def _entry(self, entry_id: str) -> job_grants.Entry:
        entry = job_grants.get(self.db, entry_id.strip().lower()) if entry_id.isascii() else None
        if entry is None or all(job.id != entry.job for job in self.visible()):
            raise JobError("There is no such grant or offer. Its job may have been edited since.")
        return entry

    def _check_room(self) -> None:
        if self.role is not Role.OWNER and jobs.count(self.db, self.person) >= MAX_JOBS_FOR_A_USER:
            raise JobError(f"You have {MAX_JOBS_FOR_A_USER} jobs, the limit. Remove one first.")

    def _check_runnable(self, job: Job) -> None:
        if job.is_unreadable:
            raise JobError("That job cannot be read. Remove it, and add it anew.")
        if creator_role(self.db, self.config, job) is None:
            raise JobError(f"Its creator, {job.creator.key}, no longer has access. Add it anew.")

    def _give_back_last_run(self, job: Job, *, even_if_acted: bool) -> None:
        """A job is completed once its last run is queued, and that run is about to be stopped."""
        for run in runs.open_with(self.db, jobs.KIND, job.id, ""):
            acted = runs.may_have_acted(self.db, run)
            if job.state == "completed" and (even_if_acted or not acted):
                job.state, job.due = "scheduled", self.now
                job.runs_left = None if job.runs_left is None else job.runs_left + 1

    def _void(self, job: Job) -> None:
        runs.cancel(self.db, jobs.KIND, job.id)
        for entry in job_grants.of_job(self.db, job.id):
            job_grants.revoke(self.db, entry, by=self.person.key, now=self.now)

    def _done(self, job: Job, outcome: str) -> Job:
        jobs.save(self.db, job)
        details = {"job": job.id, "schedule": job.schedule.text, "deliver": job.deliver}
        audit.record(
            self.db,
            "job",
            now=self.now,
            person=self.person.key,
            subject=mask(job.prompt, self.config),
            outcome=outcome,
            details=details | ({"why": job.paused_because} if job.state == "paused" else {}),
        )
        return job


def may_grant(db: Db, config: Config, person: Person, chat: Chat | None = None) -> bool:
    """As for Always: an owner who, if approvers are named, is one of them."""
    access = authorize(db, config, person, chat)
    named = {
        (platform, ids.normalize(platform, user))
        for accounts in config.approvals.approvers.values()
        for platform, _, user in (account.partition(":") for account in accounts)
    }
    answers = not named or (person.platform, ids.normalize(person.platform, person.id)) in named
    return access.role is Role.OWNER and (answers or person.platform in LOCAL_PLATFORMS)
