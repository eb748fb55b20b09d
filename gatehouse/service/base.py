"""What systemd and launchd have in common."""

import os
import subprocess
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from core.errors import GatehouseError
from core.home import Home
from core.textfiles import write_atomically

TEMPLATES = Path(__file__).parents[2] / "deploy"
#: -P keeps the working directory, where the agent may have written, off the import path.
RUN = (sys.executable, "-P", "-m", "gatehouse", "gateway", "run")
#: How a profile is started when the default one's service runs them all.
RESTART_ALL = "gatehouse --profile default gateway restart"
#: What a stop may take beyond the drain, to end commands and containers.
CLOSING_SECONDS = 37
_CONTROL_SECONDS = 700


@dataclass(frozen=True)
class Options:
    drain_seconds: float
    all_profiles: bool = False
    no_sudo: bool = False
    user: str = ""  # For a system service.

    @property
    def argv(self) -> list[str]:
        return [*RUN, *["--all-profiles"] * self.all_profiles]

    @property
    def stop_seconds(self) -> int:
        return round(self.drain_seconds + CLOSING_SECONDS)


class Service(ABC):
    """One home's service, installed or not. Methods raise `GatehouseError`."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.suffix = "" if home.path == home.root else f"-{home.path.name}"

    @property
    @abstractmethod
    def path(self) -> Path: ...

    @abstractmethod
    def render(self, options: Options) -> str: ...

    @abstractmethod
    def installed_for(self) -> Home | None:
        """The home that the file at `path` serves, if there is such a file."""

    @abstractmethod
    def install(self, options: Options) -> None: ...

    @abstractmethod
    def uninstall(self) -> None: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def is_active(self) -> bool: ...

    @abstractmethod
    def shortfall(self) -> str:
        """Why it would not outlast a logout or a reboot, with the fix; or nothing."""

    @property
    def all_profiles(self) -> bool:
        return self._installed_with(b"--all-profiles")

    @property
    def no_sudo(self) -> bool:
        return self._installed_with(b"\nNoNewPrivileges=yes")

    def served(self) -> list[Home]:
        """The homes that it runs a gateway on, once it is installed."""
        if not self.all_profiles:
            return [self.home]
        return [each for each in self.home.profiles() if each.config.exists() or each.env.exists()]

    def environment(self) -> dict[str, str]:
        """A relative entry in PATH would mean whatever folder a command runs in."""
        folders = filter(os.path.isabs, os.environ.get("PATH", os.defpath).split(os.pathsep))
        path = os.pathsep.join(dict.fromkeys(folders))
        found = {"GATEHOUSE_HOME": str(self.home.path), "PATH": path}
        for name, value in {**found, "the path of Python": sys.executable}.items():
            if not value.isprintable():
                raise GatehouseError(f"A service file cannot hold a character in {name}: {value!r}")
        return found

    def _installed_with(self, sign: bytes) -> bool:
        return self.installed_for() == self.home and sign in self.path.read_bytes()

    def _save(self, text: str | None) -> None:
        try:
            if text is None:
                self.path.unlink(missing_ok=True)
            else:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(self.path, text.encode(), 0o644)
        except OSError as error:
            raise GatehouseError(
                f"Cannot change {self.path}: {error.strerror}. A system service needs sudo."
            ) from error


def program(home: Home) -> str:
    """How to begin a command that is meant for this home."""
    return "gatehouse" if home.path == home.root else f"gatehouse --profile {home.profile}"


def attempt(*argv: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv, capture_output=True, text=True, errors="replace", timeout=_CONTROL_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(argv, 127, "", str(error))


def require(*argv: str, advice: str) -> None:
    done = attempt(*argv)
    if done.returncode:
        said = done.stderr.strip() or f"status {done.returncode}"
        raise GatehouseError(f"`{' '.join(argv)}` failed: {said}\n{advice}")
