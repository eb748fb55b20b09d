"""User and system units."""

import os
import re
from pathlib import Path

from core.errors import GatehouseError
from core.home import Home
from gatehouse.service.base import TEMPLATES, Options, Service, attempt, require

SYSTEM_UNITS = Path("/etc/systemd/system")
_HOME = "# Written by `gatehouse gateway install` for "


class Systemd(Service):
    def __init__(self, home: Home, *, system: bool) -> None:
        super().__init__(home)
        self.system = system
        self.name = f"gatehouse-gateway{self.suffix}.service"
        self._systemctl = ("systemctl",) if system else ("systemctl", "--user")

    @property
    def path(self) -> Path:
        own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user"
        return (SYSTEM_UNITS if self.system else own) / self.name

    def render(self, options: Options) -> str:
        values = {
            "ExecStart": " ".join(map(_quoted, options.argv)),
            "Environment": " ".join(_quoted(f"{k}={v}") for k, v in self.environment().items()),
            "TimeoutStopSec": str(options.stop_seconds),
            "User": options.user,
        }
        template = _template(f"gatehouse-gateway{'.system' * self.system}.service")
        unit = re.sub(
            rf"(?m)^({'|'.join(values)})=.*",
            lambda line: f"{line[1]}={values[line[1]]}",
            template[template.index("[Unit]") :],
        )
        parts = [f"{_HOME}{self.home.path}/\n# Change it with `systemctl edit`.\n{unit}"]
        if options.no_sudo:
            parts += map(_template, ["no-sudo.conf", *["no-sudo.system.conf"] * self.system])
        return "\n".join(parts)

    def installed_for(self) -> Home | None:
        try:
            first = self.path.read_text(encoding="utf-8", errors="replace").partition("\n")[0]
        except OSError:
            return None
        # A unit that was written by hand is taken to be for the home in use.
        return Home(Path(first.removeprefix(_HOME))) if first.startswith(_HOME) else self.home

    def install(self, options: Options) -> None:
        text = self.render(options)
        require(
            *self._systemctl,
            "daemon-reload",
            advice="Nothing was installed. A user service needs a login of this user's own (not "
            "su or sudo), and --system needs sudo. Without systemd, use `gatehouse gateway run`.",
        )
        self._save(text)
        self._control("daemon-reload")
        self._control("enable", self.name)
        if self.shortfall():
            attempt("loginctl", "--no-ask-password", "enable-linger", str(os.getuid()))

    def uninstall(self) -> None:
        self._control("disable", "--now", self.name)
        self._save(None)
        self._control("daemon-reload")

    def start(self) -> None:
        self._control("start", self.name)

    def stop(self) -> None:
        self._control("stop", self.name)

    def is_active(self) -> bool:
        return not attempt(*self._systemctl, "is-active", self.name).returncode

    def shortfall(self) -> str:
        if attempt(*self._systemctl, "is-enabled", self.name).returncode:
            return "It will not start at boot. Run `gatehouse gateway install` again."
        if self.system:
            return ""
        uid = str(os.getuid())
        if (
            attempt("loginctl", "show-user", uid, "--property=Linger").stdout.strip()
            == "Linger=yes"
        ):
            return ""
        return (
            "It will stop when you log out, and not start at boot. "
            f"Run `sudo loginctl enable-linger {uid}`."
        )

    def _control(self, *words: str) -> None:
        journal = f"journalctl{'' if self.system else ' --user'} -u {self.name}"
        needs_root = self.system and os.geteuid()
        advice = "A system service needs sudo." if needs_root else f"See `{journal}`."
        require(*self._systemctl, *words, advice=advice)


def _template(name: str) -> str:
    try:
        return (TEMPLATES / name).read_text(encoding="utf-8")
    except OSError as error:
        raise GatehouseError(f"{TEMPLATES / name} is missing. Install gatehouse again.") from error


def _quoted(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return escaped if re.fullmatch(r"[\w/.:=-]+", word) else f'"{escaped}"'
