"""A cgroup for each command, where systemd has delegated the gateway's own to it.

UNIT/gateway      the gateway, since a cgroup that shares out limits may hold no process
UNIT/commands/ID  one command
"""

import os
import secrets
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

import structlog

from sandbox.commands.environment import SYSTEM_PATH

log = structlog.get_logger()

ROOT = Path("/sys/fs/cgroup")
KEPT_TASKS = 256  # Of the unit's TasksMax, for the gateway itself.
_CONTROLLERS = "+memory +pids"
_occupied: set[Path] = set()  # By what outlived its command, at the last try to remove them.


class Cgroup:
    def __init__(self, commands: Path) -> None:
        self.path = commands / secrets.token_hex(8)

    def create(self, pid: int, *, memory: int, swap: int, processes: int) -> None:
        self.path.mkdir()
        self._set("memory.max", memory or "max")
        self._set("memory.oom.group", 1)  # The whole command ends, not only its largest part.
        self._set("pids.max", processes or "max")
        if memory and (self.path / "memory.swap.max").exists():
            self._set("memory.swap.max", swap)
        self.admit(pid)

    def admit(self, pid: int) -> None:
        self._set("cgroup.procs", pid)

    def count(self, controller: str, event: str) -> int:
        try:
            words = (self.path / f"{controller}.events").read_text().split()
        except OSError:
            return 0
        return int(dict(zip(words[::2], words[1::2], strict=True)).get(event, 0))

    def kill(self) -> None:
        with suppress(OSError):  # Linux has this from 5.14.
            self._set("cgroup.kill", 1)

    def remove(self) -> None:
        _occupied.add(self.path)
        for path in list(_occupied):
            with suppress(OSError):
                path.rmdir()
            if not path.exists():
                _occupied.discard(path)

    def _set(self, name: str, value: int | str) -> None:
        (self.path / name).write_text(str(value))


def own_limit(name: str) -> int:
    """What the gateway's service or container is held to, or 0."""
    try:
        return int((_own() / name).read_text())
    except (OSError, ValueError):
        return 0


@cache
def for_commands() -> Path | None:
    """The parent of the commands' cgroups. The first call sets it up, and blocks."""
    try:
        unit = _own()
        if not _is_delegated(unit):
            return None
        (unit / "gateway").mkdir(exist_ok=True)
        for pid in (unit / "cgroup.procs").read_text().split():
            with suppress(ProcessLookupError):
                (unit / "gateway/cgroup.procs").write_text(pid)
        (unit / "cgroup.subtree_control").write_text(_CONTROLLERS)
        (commands := unit / "commands").mkdir(exist_ok=True)
        (commands / "cgroup.subtree_control").write_text(_CONTROLLERS)
        if tasks := own_limit("pids.max"):
            (commands / "pids.max").write_text(str(max(tasks - KEPT_TASKS, tasks // 2)))
        _occupied.update(filter(Path.is_dir, commands.iterdir()))
    except (OSError, subprocess.TimeoutExpired) as error:
        log.warning("commands are limited without a cgroup", error=str(error))
        return None
    log.info("commands are limited by cgroup", cgroup=str(commands))
    return commands


def _own() -> Path:
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    name = next((line.removeprefix("0::/") for line in lines if line.startswith("0::/")), "")
    return ROOT / name.removesuffix("/gateway")


def _is_delegated(unit: Path) -> bool:
    """A user can write to all their units' cgroups, so only systemd can say."""
    if unit.suffix not in (".service", ".scope") or not os.access(unit / "cgroup.procs", os.W_OK):
        return False
    manager = "--user" if any(part.startswith("user@") for part in unit.parts) else "--system"
    argv = ["systemctl", manager, "show", "--property=Delegate,MainPID", "--", unit.name]
    env = {"PATH": SYSTEM_PATH, "XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}"}
    shown = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=10).stdout.split()
    alone = (unit / "cgroup.procs").read_text().split() == [str(os.getpid())]
    return "Delegate=yes" in shown and (alone or f"MainPID={os.getpid()}" in shown)
