"""A launch agent, on macOS."""

import os
import plistlib
import time
from pathlib import Path
from xml.parsers.expat import ExpatError

from core.errors import GatehouseError
from core.home import Home
from gatehouse.service.base import CLOSING_SECONDS, TEMPLATES, Options, Service, attempt, require

_LABEL = "ai.gatehouse.gateway"
_ADVICE = "A launch agent needs this user to be logged in at the Mac itself, not only by SSH."


class Launchd(Service):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.label = _LABEL + self.suffix
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{self.label}"

    @property
    def path(self) -> Path:
        return Path.home() / "Library/LaunchAgents" / f"{self.label}.plist"

    def render(self, options: Options) -> str:
        if options.no_sudo:
            raise GatehouseError("--no-sudo needs systemd.")
        output = str(self.home.logs / "launchd.txt")
        job = plistlib.loads((TEMPLATES / f"{_LABEL}.plist").read_bytes()) | {
            "Label": self.label,
            "ProgramArguments": [*options.argv, "--launchd"],
            "EnvironmentVariables": self.environment(),
            "WorkingDirectory": str(Path.home()),
            "ExitTimeOut": options.stop_seconds,
            "StandardOutPath": output,
            "StandardErrorPath": output,
        }
        return plistlib.dumps(job).decode()

    def installed_for(self) -> Home | None:
        try:
            job = plistlib.loads(self.path.read_bytes())
            return Home(Path(job["EnvironmentVariables"]["GATEHOUSE_HOME"]))
        except OSError:
            return None
        except (KeyError, TypeError, ValueError, ExpatError):
            return self.home  # Written by hand.

    def install(self, options: Options) -> None:
        self._save(self.render(options))
        self.home.logs.mkdir(mode=0o700, exist_ok=True)
        require("launchctl", "enable", self._target, advice=_ADVICE)

    def uninstall(self) -> None:
        self.stop()
        self._save(None)

    def start(self) -> None:
        if not self.is_active():
            self.stop()  # A job that is loaded but has exited would keep its old file.
            require("launchctl", "bootstrap", self._domain, str(self.path), advice=_ADVICE)

    def stop(self) -> None:
        if self._is_loaded():
            require("launchctl", "bootout", self._target, advice=_ADVICE)
            deadline = time.monotonic() + CLOSING_SECONDS
            while self._is_loaded() and time.monotonic() < deadline:  # bootout does not wait.
                time.sleep(0.2)

    def is_active(self) -> bool:
        return "state = running" in attempt("launchctl", "print", self._target).stdout

    def shortfall(self) -> str:
        return (
            "A launch agent runs only while you are logged in at the Mac. To have it back after "
            "a reboot, turn on automatic login."
        )

    def _is_loaded(self) -> bool:
        return not attempt("launchctl", "print", self._target).returncode
