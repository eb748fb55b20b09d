"""The interface that every place to run things implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Protocol

from approvals.actions import Site
from approvals.grant import Grant
from core.errors import GatehouseError
from sandbox.base.passage import Passage


class BackendError(GatehouseError):
    """The backend is missing or failed. Nothing ever runs somewhere else instead."""


class LimitExceeded(BackendError):
    """A command met a limit on memory, processes or temporary space. The text says which."""

    def __init__(self, text: str, status: int) -> None:
        super().__init__(text)
        self.status = status


@dataclass
class Workspace:
    """What one conversation works in."""

    key: str  # The conversation's, made safe for a file or container name.
    platform: str
    root: Path  # On this machine. Owners share one, and so does a shared thread.
    temporary: Path
    cache: Path
    directory: str = ""  # Where the last `cd` ended, on the backend. Empty at the start.
    passthrough: set[str] = field(default_factory=set)  # Variables that loaded skills declare.
    credential_files: set[str] = field(default_factory=set)  # Theirs, relative to the home.
    skill_folders: set[Path] = field(default_factory=set)
    project: str = ""  # In a shared thread, a name for the folder that its people have in common.

    @property
    def home(self) -> Path:
        """What programs in the local sandbox have as their home folder."""
        return self.temporary.with_name("home")


@dataclass(frozen=True)
class Launch:
    """How to start a granted action."""

    argv: tuple[str, ...]  # Built from the grant by `Backends`; never holds a secret.
    env: Mapping[str, str]  # Only the variables passed through on purpose.
    mounts: Mapping[Path, str]  # Read-only files and folders: path here -> path under the home.
    passage: Passage | None = None


@dataclass(frozen=True)
class Child:
    """A long-lived program that the gateway talks to, such as an ACP agent."""

    argv: Sequence[str]
    stdin: IO[bytes]
    stderr: int  # A pipe's descriptor. Only standard output is read through the `Process`.
    env: Mapping[str, str | None] = field(default_factory=dict)  # None takes a variable away.
    readable: Sequence[str] = ()
    passage: Passage | None = None  # From `Backends.passage`.


class Process(Protocol):
    async def read(self) -> bytes:
        """The next piece of output, with standard error merged in. Empty at the end."""

    async def wait(self) -> int:
        """The exit status. Raises `LimitExceeded`."""

    async def kill(self) -> None:
        """End it and everything it started, on the far side too. Safe to repeat."""


class Backend(ABC):
    """Built from the config and the home, without I/O. Failures raise `BackendError`."""

    @abstractmethod
    async def probe(self) -> None:
        """Check that it can work, without starting anything that costs money."""

    @abstractmethod
    def site(self, workspace: Workspace) -> Site:
        """Describe it to the gate and the card."""

    def keeps_folders(self) -> bool:
        """Whether a workspace lies outside its sandbox, so that several can work in it."""
        return True

    def local_folder(self, workspace: Workspace) -> Path | None:
        """The folder of this machine that holds the workspace's files, if one does."""
        return None

    def whereabouts(self, workspace: Workspace) -> str:
        """Tell a person where the workspace's files are."""
        return self.site(workspace).directory

    @abstractmethod
    async def start(self, grant: Grant, workspace: Workspace, launch: Launch) -> Process:
        """Start in the grant's directory and place, with nothing on standard input."""

    @abstractmethod
    async def read_file(self, grant: Grant, workspace: Workspace, path: str, limit: int) -> bytes:
        """Raises `OSError` as `open` would, and with EFBIG past `limit` bytes."""

    @abstractmethod
    async def write_file(self, grant: Grant, workspace: Workspace, path: str, data: bytes) -> None:
        """Replace the file atomically, keeping its mode and creating missing folders."""

    @abstractmethod
    async def release(self, workspace: Workspace) -> None:
        """Stop whatever is kept for an idle conversation. The next use starts it again."""

    @abstractmethod
    async def close(self) -> None:
        """Release everything."""
