"""Commands that a program on this machine carries: `ssh`, `docker exec`, `apptainer exec`."""

import asyncio
import os
import re
import shlex
import shutil
import signal
from asyncio.subprocess import PIPE, STDOUT, Process
from collections.abc import Mapping, Sequence
from contextlib import suppress

from core import programs
from core.config.schema import Config
from sandbox.base.backend import BackendError
from sandbox.remote import scripts
from sandbox.remote.shell import MAX_REPLY_BYTES, Command, Gone, Job, last_words

GRACE = 10  # Seconds for the far side to end a command.
_PIECE = 65536
_BASICS = r"PATH|HOME|USER|LOGNAME|TMPDIR|XDG_RUNTIME_DIR|SSH_AUTH_SOCK|(?i:(https?|no)_proxy)"
_READY = b"gatehouse-ready\n"
#: The command and its variables follow on standard input, so no argument list holds them.
BOOTSTRAP = ("sh", "-c", 'echo gatehouse-ready; IFS= read -r line && eval "$line"')


class Program:
    """Gets only the variables that it needs itself: the basics, and those that `own` matches."""

    def __init__(self, config: Config, names: Sequence[str], own: str, missing: str) -> None:
        self._names, self._missing = names, missing
        self.env = {k: v for k, v in config.env.items() if re.fullmatch(f"{_BASICS}|{own}", k)}
        self.env["PATH"] = programs.search_path(config.terminal, os.get_exec_path(config.env))

    async def call(self, *words: str) -> tuple[int, bytes]:
        """Run to the end. Returns the status and the output."""
        process = await self._spawn(words, {})
        try:
            output, _ = await process.communicate(b"")
        except BaseException:
            await _end(process)
            raise
        return await process.wait(), output

    async def require(self, purpose: str, *words: str) -> str:
        status, output = await self.call(*words)
        if status:
            raise BackendError(f"Cannot {purpose}: {last_words(output)}")
        return output.decode(errors="replace")

    async def carry(self, words: Sequence[str], job: Job, *, to_host: bool = False) -> Command:
        """Start a job. `words` must run `BOOTSTRAP` on the far side.

        With `to_host`, the program itself sends the variables, and daemons are left running.
        """
        plain = job.data is None
        script = scripts.supervised(
            job.run,
            job.argv,
            job.directory,
            source="/dev/null" if plain else "",
            lifeline=plain,
            sweep=not to_host,
            exports={} if to_host else job.env,
        )
        process = await self._spawn(words, job.env if to_host else {})
        assert process.stdin and process.stdout
        try:
            await process.stdout.readuntil(_READY)  # Skips banners and warnings.
        except BaseException as error:
            await _end(process)
            if isinstance(error, asyncio.IncompleteReadError):
                raise Gone(f"Not run: {last_words(error.partial)}") from error
            if isinstance(error, asyncio.LimitOverrunError):
                raise BackendError("Not run: the far side does not speak as a shell.") from error
            raise
        process.stdin.write(_one_line(script) + (job.data or b""))
        if not plain:
            process.stdin.close()
        return _Carried(job, process)

    async def _spawn(self, words: Sequence[str], env: Mapping[str, str]) -> Process:
        paths = (shutil.which(name, path=self.env.get("PATH")) for name in self._names)
        if not (path := next(filter(None, paths), None)):
            raise BackendError(f"{self._names[0]} is not on the gateway's PATH. {self._missing}")
        try:
            return await asyncio.create_subprocess_exec(
                path,
                *words,
                stdin=PIPE,
                stdout=PIPE,
                stderr=STDOUT,
                cwd="/",
                env={**self.env, **env},
                start_new_session=True,
                limit=MAX_REPLY_BYTES,
            )
        except (OSError, ValueError) as error:
            raise BackendError(f"{path} could not be started: {error}") from error


class _Carried(Command):
    def __init__(self, job: Job, process: Process) -> None:
        super().__init__(job)
        self._process = process

    async def receive(self) -> bytes:
        assert self._process.stdout
        return await self._process.stdout.read(_PIECE)

    async def kill(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(GRACE):
                    while self.status is None and await self.receive():
                        continue
        finally:
            await _end(self._process)


async def _end(process: Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    # `wait` would also wait for the pipes, which a shared SSH connection may keep open.
    # Closing the whole transport would race asyncio to reap the process, and log a warning.
    for descriptor in (0, 1):
        process._transport.get_pipe_transport(descriptor).close()  # type: ignore[attr-defined]
    await process.wait()


def _one_line(script: str) -> bytes:
    quoted = shlex.quote(script).replace("\n", "'\"$nl\"'")
    line = f"nl=$(printf '\\n.'); nl=${{nl%.}}; eval {quoted}\n"
    return line.encode(errors="surrogateescape")
