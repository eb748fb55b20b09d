"""Commands that keep running after their turn has ended."""

import asyncio
import itertools
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import structlog

from approvals.actions import Caller
from approvals.grant import Grant
from core.errors import GatehouseError
from core.replies import Block, Reply
from core.visible import shortened
from sandbox.backends import Backends
from sandbox.base.backend import Workspace
from sandbox.checkpoints.recording import Recording, about
from sandbox.checkpoints.spans import Work
from sandbox.commands.running import Running

log = structlog.get_logger()

MAX_PER_CONVERSATION = 8
MAX_RUNNING = 64
MAX_FINISHED = 128  # Kept to be read, across all conversations.
REPORT_CHARACTERS = 1500
SHOWN_COMMAND = 200


class ProcessError(GatehouseError):
    """Too many are running, or there is no such one."""


@dataclass
class Job:
    id: int
    caller: Caller
    command: str  # Masked and shortened.
    running: Running
    started: float = field(default_factory=time.monotonic)
    ending: str = ""  # Such as `exit 0`. Empty while it runs.

    @property
    def conversation(self) -> str:
        return self.caller.conversation.key

    @property
    def state(self) -> str:
        return self.ending or f"running for {time.monotonic() - self.started:.0f} s"


class Processes:
    def __init__(self, backends: Backends) -> None:
        self._backends = backends
        self._ids = itertools.count(1)
        self._jobs: dict[int, Job] = {}
        self._starting: list[str] = []
        self._watchers: set[asyncio.Task[None]] = set()

    async def start(
        self,
        grant: Grant,
        workspace: Workspace,
        caller: Caller,
        tell: Callable[[Reply], Awaitable[None]],
        timeout: float | None = None,
    ) -> Job:
        """`tell` gets a report when it ends, unless it was stopped."""
        conversation = caller.conversation.key
        busy = [job.conversation for job in self._jobs.values() if not job.ending] + self._starting
        if busy.count(conversation) >= MAX_PER_CONVERSATION or len(busy) >= MAX_RUNNING:
            raise ProcessError(
                f"Too many background commands: at most {MAX_PER_CONVERSATION} in a conversation "
                f"and {MAX_RUNNING} in all. Stop one first."
            )
        command = shortened(self._backends.mask(grant.action.text), SHOWN_COMMAND)
        # It outlasts its turn, so its changes are recorded as a turn of their own.
        described = about(secrets.token_hex(12), caller, f"In the background: {command}")
        folder = self._backends.local_folder(workspace)
        recording = Recording(self._backends.checkpoints, folder, lambda: described)
        self._starting.append(conversation)
        try:
            await recording.begin(Work.BACKGROUND)
            running = await self._backends.launch(grant, workspace, timeout=timeout)
        except BaseException:
            recording.finish_later(tell)
            raise
        finally:
            self._starting.remove(conversation)
        job = Job(next(self._ids), caller, command, running)
        self._jobs[job.id] = job
        watcher = asyncio.create_task(self._report(job, tell))
        watcher.add_done_callback(lambda _: recording.finish_later(tell))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)
        return job

    def callers(self) -> list[Caller]:
        """Who started each one that is running."""
        return [job.caller for job in self._jobs.values() if not job.ending]

    def jobs(self, conversation: str) -> list[Job]:
        return [job for job in self._jobs.values() if job.conversation == conversation]

    def find(self, conversation: str, id: int) -> Job:
        job = self._jobs.get(id)
        if not job or job.conversation != conversation:
            raise ProcessError(f"This conversation has no background command {id}.")
        return job

    async def stop(self, job: Job) -> None:
        job.ending = job.ending or "stopped"
        await job.running.stop()

    async def stop_all(self, conversation_key: str) -> int:
        """Returns how many were running."""
        jobs = [job for job in self.jobs(conversation_key) if not job.ending]
        await asyncio.gather(*map(self.stop, jobs))
        return len(jobs)

    async def close(self) -> None:
        await asyncio.gather(*map(self.stop, self._jobs.values()))
        await asyncio.gather(*self._watchers)

    async def _report(self, job: Job, tell: Callable[[Reply], Awaitable[None]]) -> None:
        try:
            outcome = await job.running.outcome()
            ending = "timed out" if outcome.timed_out else f"exit {outcome.status}"
            ending += f". {outcome.limit}" if outcome.limit else ""
            output = job.running.text().rstrip()[-REPORT_CHARACTERS:]
        except GatehouseError as error:
            ending, output = "lost", self._backends.mask(str(error))
        stopped, job.ending = bool(job.ending), job.ending or ending
        for old in [other for other in self._jobs.values() if other.ending][:-MAX_FINISHED]:
            if old is not job:
                del self._jobs[old.id]
        if stopped:
            return
        title = Block("plain", f"Background command {job.id} ended: {ending}")
        try:
            await tell(Reply((title, Block("code", f"$ {job.command}\n{output}".rstrip()))))
        except GatehouseError as error:
            log.warning("background command's report not saved", id=job.id, error=str(error))
