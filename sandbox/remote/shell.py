"""A way to run commands in one place, whatever carries them there."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from core import controls
from sandbox.base.backend import BackendError
from sandbox.remote import scripts

MAX_REPLY_BYTES = 1 << 16  # From gatehouse's own small commands.


class Gone(BackendError):
    """The place is not there any more. It is certain that the command did not start."""


@dataclass(frozen=True)
class Job:
    argv: Sequence[str]
    directory: str = "/"
    env: Mapping[str, str] = field(default_factory=dict)
    data: bytes | None = None  # For standard input.
    run: str = field(default_factory=lambda: secrets.token_hex(12))


class Command(ABC):
    """A `Process` on the far side.

    Its status arrives in its output, so that it cannot be confused with the carrier's own, and
    so that a daemon that holds the output open delays nothing.
    """

    def __init__(self, job: Job) -> None:
        self._trailer = scripts.trailer(job.run)
        self._held = b""
        self.status: int | None = None

    @abstractmethod
    async def receive(self) -> bytes:
        """The next piece from the carrier. Empty at its end."""

    @abstractmethod
    async def kill(self) -> None:
        """Let go of the carrier. If there is no status yet, end the command first."""

    async def read(self) -> bytes:
        while self.status is None:
            piece = await self.receive()
            if not piece:
                raise BackendError(
                    "The connection ended before the command did, so its outcome is unknown."
                )
            text, found, rest = (self._held + piece).partition(self._trailer)
            self._held = found + rest
            if len(rest) >= 3:
                self.status = int(rest[:3]) if rest[:3].isdigit() else 255
            elif not found:
                start = text.rfind(self._trailer[:1])
                if start >= 0 and self._trailer.startswith(text[start:]):
                    text, self._held = text[:start], text[start:]
            if text:
                return text
        return b""

    async def wait(self) -> int:
        while self.status is None:
            await self.read()
        return self.status

    async def finish(self, limit: int = MAX_REPLY_BYTES) -> tuple[int, bytes]:
        """The status and all the output."""
        output = bytearray()
        try:
            while piece := await self.read():
                output += piece
                if len(output) > limit:
                    raise BackendError("The far side answered with more than was asked for.")
            return await self.wait(), bytes(output)
        finally:
            await self.kill()


class Shell(ABC):
    """One conversation's container, sandbox or folder on a server."""

    @abstractmethod
    async def start(self, job: Job) -> Command:
        """Raises `Gone` if a new shell might do better."""

    @abstractmethod
    async def share(self, mounts: Mapping[Path, str]) -> None:
        """Offer exactly these credential files and skills."""

    @abstractmethod
    async def close(self) -> None: ...

    async def require(self, purpose: str, script: str, *words: str, data: bytes = b"") -> str:
        """Run one of gatehouse's own scripts, which must succeed. Returns what it printed."""
        job = Job(("sh", "-c", script, "sh", *words), data=data or None)
        status, output = await (await self.start(job)).finish()
        if status:
            raise BackendError(f"Cannot {purpose}: {last_words(output)}")
        return output.decode(errors="replace")


def last_words(output: bytes) -> str:
    """The end of a program's complaint, on one line."""
    return " ".join(controls.plain(output).split())[-600:] or "no reason was given"
