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
Tell = Callable[[Reply], Awaitable[None]]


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
    over: asyncio.Event = field(default_factory=asyncio.Event)  # Its end is on record.

    @property
    def conversation(self) -> str:
        return self.caller.conversation.key

    @property
    def state(self) -> str:
        return self.ending or f"running for {time.monotonic() - self.started:.0f} s"

    def report(self, output: str) -> Reply:
        title = Block("plain", f"Background command {self.id} ended: {self.ending}")
        shown = f"$ {self.command}\n{output[-REPORT_CHARACTERS:]}".rstrip()
        return Reply((title, Block("code", shown)))


class Ledger:
    """Numbers the commands and passes on their ends. The gateway's also keeps them on disk."""

    def __init__(self) -> None:
        self._ids = itertools.count(1)

    async def began(self, caller: Caller, command: str) -> int:
        """Called before it is launched. Returns its id."""
        return next(self._ids)

    async def ended(self, job: Job, output: str, tell: Tell) -> None:
        """It ended by itself."""
        await tell(job.report(output))

    async def dropped(self, id: int) -> None:
        """It could not be launched, or someone stopped it."""

    async def seen(self, job: Job, by: Caller) -> None:
        """A turn has read how it ended."""


class Processes:
    def __init__(self, backends: Backends, ledger: Ledger | None = None) -> None:
        self._backends, self._ledger = backends, ledger or Ledger()
        self._cut_off: set[int] = set()  # By the gateway's stop. They stay on record.
        self._jobs: dict[int, Job] = {}
        self._starting: list[str] = []
        self._watchers: set[asyncio.Task[None]] = set()

    async def start(
        self,
        grant: Grant,
        workspace: Workspace,
        caller: Caller,
        tell: Tell,
        timeout: float | None = None,
    ) -> Job:
        """Its end is reported, unless it was stopped. `tell` reaches its chat."""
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
        recording = Recording(
            self._backends.checkpoints, folder, lambda: described, lambda gap: tell(gap.reply())
        )
        self._starting.append(conversation)
        id = 0
        try:
            await recording.begin(Work.BACKGROUND)
            id = await self._ledger.began(caller, command)
            running = await self._backends.launch(grant, workspace, timeout=timeout)
        except BaseException:
            recording.finish_later(tell)
            if id:
                await self._ledger.dropped(id)
            raise
        finally:
            self._starting.remove(conversation)
        job = Job(id, caller, command, running)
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
            raise ProcessError(
                f"This conversation has no background command {id}. None outlasts a restart."
            )
        return job

    async def seen(self, job: Job, by: Caller) -> None:
        """This turn has read how it ended, so no other need be woken for it."""
        await job.over.wait()
        await self._ledger.seen(job, by)

    async def stop(self, job: Job) -> None:
        job.ending = job.ending or "stopped"
        await job.running.stop()

    async def stop_all(self, conversation_key: str) -> int:
        """Returns how many were running."""
        jobs = [job for job in self.jobs(conversation_key) if not job.ending]
        await asyncio.gather(*map(self.stop, jobs))
        return len(jobs)

    async def close(self) -> None:
        self._cut_off = {job.id for job in self._jobs.values() if not job.ending}
        await asyncio.gather(*map(self.stop, self._jobs.values()))
        await asyncio.gather(*self._watchers)

    async def _report(self, job: Job, tell: Tell) -> None:
        try:
            outcome = await job.running.outcome()
            ending = "timed out" if outcome.timed_out else f"exit {outcome.status}"
            ending += f". {outcome.limit}" if outcome.limit else ""
            output = job.running.text().rstrip()
        except GatehouseError as error:
            ending, output = "lost", self._backends.mask(str(error))
        stopped, job.ending = bool(job.ending), job.ending or ending
        for old in [other for other in self._jobs.values() if other.ending][:-MAX_FINISHED]:
            if old is not job:
                del self._jobs[old.id]
        try:
            if not stopped:
                await self._ledger.ended(job, output, tell)
            elif job.id not in self._cut_off:
                await self._ledger.dropped(job.id)
        except GatehouseError as error:
            log.warning("background command's report not saved", id=job.id, error=str(error))
        finally:
            job.over.set()
