"""Queues each job when it is due, and acts on how its run went."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from approvals.actions import Caller, Surface
from approvals.standing import job_grants
from core import audit
from core.config.source import ConfigSource
from core.database import Db
from core.errors import GatehouseError, StoreError
from core.people import Chat, Person
from core.replies import Block, Reply
from core.store import Store
from core.visible import cut, visible_line
from core.wakeup import Wakeup
from gateway.delivery.outbox import Outbox
from gateway.delivery.registry import AdapterRegistry
from gateway.services.cron import jobs, manage
from gateway.services.cron.jobs import Job
from gateway.services.cron.notices import Notices
from gateway.services.cron.schedule import JobError
from gateway.services.runs import sql as runs
from gateway.services.runs.kind import Order, Result
from gateway.services.runs.sql import Run

log = structlog.get_logger()
#: Seconds to wait after each failure in a row. One failure more pauses the job.
BACKOFF = (60, 300, 1200, 3600)
KEPT_OUTPUT = 4000
_LONGEST_SLEEP = 60  # So that a jump of the clock, or a suspended machine, is noticed.


class Scheduler:
    """The runner's `Kind` for jobs."""

    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        adapters: AdapterRegistry,
        outbox: Outbox,
        notices: Notices,
        runs_changed: Wakeup,
    ) -> None:
        self._store, self._source, self._adapters = store, source, adapters
        self._outbox, self._notices, self._runs_changed = outbox, notices, runs_changed
        self._wakeup = Wakeup()

    async def keep_time(self) -> None:
        while True:
            due = self._store.peek(jobs.next_due)
            if due is not None and due <= time.time():
                await self._store.write(self.tick, time.time())
            else:
                await self._wakeup.sleep(due and min(due - time.time(), _LONGEST_SLEEP))

    async def follow(self) -> None:
        """Jobs, or someone's rights, may have changed."""
        try:
            orphans, grants_lapsed = await self._store.scan(self._lapsed)
            if orphans or grants_lapsed:
                await self._store.write(self._end_lapsed, orphans, time.time())
        finally:  # A run that has lost its rights is stopped even if that could not be recorded.
            self._wakeup.ring()
            self._runs_changed.ring()

    def tick(self, db: Db, now: float) -> None:
        self._end_lapsed(db, jobs.due_ids(db, now), now)
        for job_id in jobs.due_ids(db, now):
            with self._pausing_on_a_fault(db, job_id):
                self._queue(db, _job(db, job_id), now)
        self._store.after_commit(self._runs_changed.ring)

    def _queue(self, db: Db, job: Job, now: float) -> None:
        """The next time counts from now, so however many were missed, there is one run."""
        if job.is_unreadable:
            raise JobError("Its row is damaged.")
        job.due = job.schedule.after(now)
        if job.due is not None and job.due <= now:
            raise JobError("Its schedule never moves on.")
        if job.due is None or not runs.waiting(db, jobs.KIND, job.id):
            runs.add(db, jobs.KIND, job.id, "", now)
            job.runs_left = job.runs_left and job.runs_left - 1
        if job.due is None or job.runs_left == 0:
            job.state = "completed"
        jobs.save(db, job)

    def caller(self, db: Db, run: Run) -> Caller | None:
        job = jobs.get(db, run.source)
        role = manage.creator_role(db, self._source.current, job) if job else None
        if job is None or job.is_unreadable or role is None:
            return None
        source = f"{job.label}, made by {job.creator.label}"
        return Caller(job.creator, role, job.conversation, Surface.CRON, run.turn, source, job.id)

    def order(self, db: Db, run: Run) -> Order:
        job = _job(db, run.source)
        return Order(job.prompt, job.skills)

    def chats(self, db: Db, run: Run) -> list[Chat]:
        return manage.chats_for(db, self._source.current, _job(db, run.source))

    def conclude(self, db: Db, run: Run, result: Result) -> None:
        with self._pausing_on_a_fault(db, run.source):
            self._conclude(db, run, result)

    def cut_off(self, db: Db, run: Run) -> None:
        with self._pausing_on_a_fault(db, run.source):
            self._cut_off(db, run)

    def _conclude(self, db: Db, run: Run, result: Result) -> None:
        job, now, by_hand = _job(db, run.source), time.time(), run.input == manage.MANUAL
        # The gate's record, unlike the listener's, also holds what was refused before a crash.
        refused = [each for each in job_grants.of_job(db, job.id) if each.turn == run.turn]
        outcome = "blocked" if refused and result.outcome != "failed" else result.outcome
        text = result.reply.text
        if result.speaks and (outcome != "failed" or by_hand):
            try:
                self._deliver(db, job, self.chats(db, run), result.reply)
            except GatehouseError as error:
                outcome, text = "failed", str(error)
        job.last_run_at, job.last_outcome = now, outcome
        job.last_output = cut(self._source.mask(text), KEPT_OUTPUT)
        for entry in refused:
            if not entry.told:
                self._notices.blocked(db, job, entry)
        job_grants.note_told(db, job.id)
        if outcome != "failed":
            job.failures = 0
        elif not by_hand:
            self._back_off(db, job, result.acted, now)
        jobs.save(db, job)
        runs.correct(db, run.id, outcome)
        details = {"job": job.id, "turn": run.turn}
        audit.record(
            db, "job_run", now=now, person=job.creator.key, outcome=outcome, details=details
        )
        self._store.after_commit(self._wakeup.ring)

    def _cut_off(self, db: Db, run: Run) -> None:
        """A job counts as completed from its last run's start, so `follow` passes that one by."""
        job = jobs.get(db, run.source)
        if job is None:
            return
        if job.is_unreadable:
            raise JobError("Its row is damaged.")
        if self.caller(db, run) is None and run.input != manage.MANUAL:
            self._pause_orphan(db, job, time.time())
        else:
            again = f"To run it again: {self._prefix(job)}cron run {job.id}"
            self._notices.trouble(db, job, f"was stopped, as its creator's access changed. {again}")

    def _deliver(self, db: Db, job: Job, chats: list[Chat], reply: Reply) -> None:
        title = Block("plain", f"⏰ {visible_line(self._source.mask(job.name))}")
        for chat in chats:
            self._outbox.put_result(db, chat, Reply((title, *reply.blocks)))

    def _back_off(self, db: Db, job: Job, acted: bool, now: float) -> None:
        """A run that did nothing is tried again. One that used a tool never is."""
        job.failures += 1
        if not acted:
            job.state = "scheduled"
            job.runs_left = None if job.runs_left is None else job.runs_left + 1
        if job.failures > len(BACKOFF) and job.state == "scheduled":
            self._pause(db, job, f"after {job.failures} failures", job.last_output, now)
            return
        earliest = now + BACKOFF[min(job.failures, len(BACKOFF)) - 1]
        job.due = job.schedule.after(earliest) if acted else earliest
        if acted and (job.failures == 1 or job.state == "completed"):
            self._notices.trouble(db, job, f"failed part of the way through. {job.last_output}")

    def _pause(self, db: Db, job: Job, because: str, detail: str, now: float) -> None:
        manage.Manager(db, self._source.current, now, _GATEWAY).pause(job, because)
        again = f"To carry on: {self._prefix(job)}cron resume {job.id}"
        self._notices.trouble(db, job, f"is paused {because}. {detail}\n{again}")

    def _pause_orphan(self, db: Db, job: Job, now: float) -> None:
        self._pause(db, job, "as its creator lost access", f"It is {job.creator.key}'s.", now)

    def _prefix(self, job: Job) -> str:
        return self._adapters.prefix(job.origin) if job.origin else "/"

    def _is_orphan(self, db: Db, job: Job) -> bool:
        config = self._source.current
        return job.state == "scheduled" and manage.creator_role(db, config, job) is None

    def _lapsed_grants(self, db: Db) -> list[job_grants.Entry]:
        config = self._source.current
        return [
            entry
            for entry in job_grants.granted(db)
            if not manage.may_grant(db, config, Person(*entry.granted_by.partition(":")[::2]))
        ]

    def _lapsed(self, db: Db) -> tuple[list[str], bool]:
        """The jobs whose creators have lost their rights, and whether a grant's giver has."""
        orphans = [job.id for job in jobs.every(db) if self._is_orphan(db, job)]
        return orphans, bool(self._lapsed_grants(db))

    def _end_lapsed(self, db: Db, job_ids: list[str], now: float) -> None:
        for job_id in job_ids:
            with self._pausing_on_a_fault(db, job_id):
                if (job := jobs.get(db, job_id)) and self._is_orphan(db, job):
                    self._pause_orphan(db, job, now)
        for entry in self._lapsed_grants(db):
            job_grants.revoke(db, entry, by=_GATEWAY.key, now=now)

    @contextmanager
    def _pausing_on_a_fault(self, db: Db, job_id: str) -> Iterator[None]:
        """Whatever one job raises, take back what it half did, pause it, and let others go on."""
        db.execute("SAVEPOINT one_job")
        try:
            yield
        except (StoreError, sqlite3.Error):
            raise  # That is not the job's fault, and the whole transaction is tried again.
        except Exception as error:
            db.execute("ROLLBACK TO one_job")
            self._pause_faulty(db, job_id, error)
        db.execute("RELEASE one_job")

    def _pause_faulty(self, db: Db, job_id: str, error: Exception) -> None:
        """Does not touch the job's schedule, which may be what raised."""
        log.error("a job is paused on a fault", job=job_id, exc_info=error)
        if (job := jobs.get(db, job_id)) is None:
            return
        because = "on a fault"
        if job.is_unreadable:
            jobs.pause_row(db, job_id)
        else:
            job.state, job.paused_because = "paused", because
            jobs.save(db, job)
        details = {"job": job_id, "why": because}
        audit.record(
            db, "job", now=time.time(), person=_GATEWAY.key, outcome="paused", details=details
        )
        why = str(error) if isinstance(error, GatehouseError) else "`gatehouse logs` says more."
        cron = f"{self._prefix(job)}cron"
        fix = f"Mend it with {cron} edit, then: {cron} resume {job_id}"
        fix = f"Remove it, and add it anew: {cron} remove {job_id}" if job.is_unreadable else fix
        self._notices.trouble(db, job, f"is paused {because}. {why}\n{fix}", all_owners=True)


_GATEWAY = Person("gateway", "scheduler")


def _job(db: Db, job_id: str) -> Job:
    if job := jobs.get(db, job_id):
        return job
    raise JobError("The job has been removed.")
