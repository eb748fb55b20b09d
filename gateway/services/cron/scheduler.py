"""Queues each job when it is due, and acts on how its run went."""

import time
from typing import TYPE_CHECKING

from approvals.actions import Caller, Surface
from approvals.standing import job_grants
from core import audit
from core.database import Db
from core.errors import GatehouseError
from core.people import Chat, Person
from core.replies import Block, Reply
from core.visible import visible_line
from core.wakeup import Wakeup
from gateway.services.cron import jobs, manage
from gateway.services.cron.jobs import Job
from gateway.services.cron.notices import Notices
from gateway.services.cron.schedule import JobError
from gateway.services.runs import sql as runs
from gateway.services.runs.runner import Order, Result, Runner
from gateway.services.runs.sql import Run

if TYPE_CHECKING:
    from gateway.app import Gateway

#: Seconds to wait after each failure in a row. One failure more pauses the job.
BACKOFF = (60, 300, 1200, 3600)
KEPT_OUTPUT = 4000
_LONGEST_SLEEP = 60  # So that a jump of the clock, or a suspended machine, is noticed.


class Scheduler:
    """The runner's `Kind` for jobs."""

    def __init__(self, gateway: "Gateway", runner: Runner, notices: Notices) -> None:
        self._gateway, self._runner, self._notices = gateway, runner, notices
        self._wakeup = Wakeup()

    async def keep_time(self) -> None:
        store = self._gateway.store
        while True:
            due = store.peek(jobs.next_due)
            if due is not None and due <= time.time():
                await store.write(self.tick, time.time())
            else:
                await self._wakeup.sleep(due and min(due - time.time(), _LONGEST_SLEEP))

    async def follow(self) -> None:
        """Jobs, or someone's rights, may have changed."""
        store = self._gateway.store
        if await store.scan(lambda db: any(self._lapsed(db, jobs.every(db)))):
            await store.write(lambda db: self._end_lapsed(db, jobs.every(db), time.time()))
        self._wakeup.ring()
        self._runner.wake()

    def tick(self, db: Db, now: float) -> None:
        """The next time counts from now, so however many were missed, there is one run."""
        self._end_lapsed(db, jobs.due(db, now), now)
        for job in jobs.due(db, now):
            try:
                job.due = job.schedule.after(now)
            except JobError as error:  # Its time zone is no longer installed.
                self._pause(db, job, "for its schedule", str(error), now)
                continue
            if job.due is None or not runs.waiting(db, jobs.KIND, job.id):
                runs.add(db, jobs.KIND, job.id, "", now)
                job.runs_left = job.runs_left and job.runs_left - 1
            if job.due is None or job.runs_left == 0:
                job.state = "completed"
            jobs.save(db, job)
        self._gateway.store.after_commit(self._runner.wake)

    def caller(self, db: Db, run: Run) -> Caller | None:
        job = jobs.get(db, run.source)
        role = manage.creator_role(db, self._gateway.source.current, job) if job else None
        if job is None or role is None:
            return None
        source = f"{job.label}, made by {job.creator.label}"
        return Caller(job.creator, role, job.conversation, Surface.CRON, run.turn, source, job.id)

    def order(self, db: Db, run: Run) -> Order:
        job = _job(db, run)
        return Order(job.prompt, job.skills)

    def chats(self, db: Db, run: Run) -> list[Chat]:
        return manage.chats_for(db, self._gateway.source.current, _job(db, run))

    def conclude(self, db: Db, run: Run, result: Result) -> None:
        job, now, by_hand = _job(db, run), time.time(), run.input == manage.MANUAL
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
        job.last_output = self._gateway.mask(text)[:KEPT_OUTPUT]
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
        self._gateway.store.after_commit(self._wakeup.ring)

    def cut_off(self, db: Db, run: Run) -> None:
        """A job counts as completed from its last run's start, so `follow` passes that one by."""
        job = jobs.get(db, run.source)
        if job is None:
            return
        if self.caller(db, run) is None and run.input != manage.MANUAL:
            self._pause_orphan(db, job, time.time())
        else:
            again = f"To run it again: {self._prefix(job)}cron run {job.id}"
            self._notices.trouble(db, job, f"was stopped, as its creator's access changed. {again}")

    def _deliver(self, db: Db, job: Job, chats: list[Chat], reply: Reply) -> None:
        title = Block("plain", f"⏰ {visible_line(self._gateway.mask(job.name))}")
        for chat in chats:
            self._gateway.courier.put(db, chat, Reply((title, *reply.blocks)))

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
        manage.Manager(db, self._gateway.source.current, now, _GATEWAY).pause(job, because)
        again = f"To carry on: {self._prefix(job)}cron resume {job.id}"
        self._notices.trouble(db, job, f"is paused {because}. {detail}\n{again}")

    def _pause_orphan(self, db: Db, job: Job, now: float) -> None:
        self._pause(db, job, "as its creator lost access", f"It is {job.creator.key}'s.", now)

    def _prefix(self, job: Job) -> str:
        return self._gateway.copies.prefix(job.origin) if job.origin else "/"

    def _lapsed(self, db: Db, among: list[Job]) -> tuple[list[Job], list[job_grants.Entry]]:
        """Jobs whose creators have lost their rights, and grants whose givers have."""
        config = self._gateway.source.current
        scheduled = (job for job in among if job.state == "scheduled")
        return (
            [job for job in scheduled if manage.creator_role(db, config, job) is None],
            [
                entry
                for entry in job_grants.granted(db)
                if not manage.may_grant(db, config, Person(*entry.granted_by.partition(":")[::2]))
            ],
        )

    def _end_lapsed(self, db: Db, among: list[Job], now: float) -> None:
        orphans, entries = self._lapsed(db, among)
        for job in orphans:
            self._pause_orphan(db, job, now)
        for entry in entries:
            job_grants.revoke(db, entry, by=_GATEWAY.key, now=now)


_GATEWAY = Person("gateway", "scheduler")


def _job(db: Db, run: Run) -> Job:
    if job := jobs.get(db, run.source):
        return job
    raise JobError("The job has been removed.")
