"""The home's files: who can read them, and whether they are whole."""

import os
import shlex
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from core import audit
from core.checks import Check
from core.config import loading
from core.config.schema import Config
from core.database import Db, reading
from core.errors import StoreError
from core.home import Home
from core.redaction import mask_known
from gateway.services.doctor.wording import finding
from gateway.services.health.parts import MIN_FREE_BYTES
from sandbox.base.folders import Folders, within

LOW_SPACE_BYTES = 500 * 2**20
_RESTORE = "Stop the gateway, and run `gatehouse repair`, or `gatehouse restore` with a backup."
_SYSTEM_FOLDERS = ("/etc", "/usr", "/boot", "/bin", "/sbin", "/lib", "/dev", "/proc", "/sys")


class Exposure(NamedTuple):
    """A file that others can reach, or that the home's owner does not own."""

    path: Path
    mode: int
    wanted_mode: int
    wanted_owner: int | None  # None if its owner is right.


def home_folder(home: Home) -> list[Check]:
    if not os.path.isdir(home.path):
        return [Check("home", "failure", f"{home.path} is not there", "Run `gatehouse setup`.")]
    if not os.access(home.path, os.R_OK | os.W_OK | os.X_OK):
        fix = f"Run this as its owner, uid {home.path.stat().st_uid}."
        return [Check("home", "failure", f"{home.path} is closed to you", fix)]
    return []


def exposures(home: Home) -> Iterator[Exposure]:
    owner = home.path.stat().st_uid
    private = (home.path, home.env, *sorted(home.path.glob("state.db*")), home.logs)
    for path in filter(os.path.exists, (*private, home.config)):
        status = path.stat()
        mode = stat.S_IMODE(status.st_mode)
        # A link may lead to a file that someone else rightly owns, such as a mounted secret.
        foreign = status.st_uid != owner and not path.is_symlink()
        # Root may own the settings on purpose, so long as the gateway can read them.
        foreign = foreign and not (path == home.config and mode & 0o044)
        wanted = mode & ~(0o022 if path == home.config else 0o077)
        if mode != wanted or foreign:
            yield Exposure(path, mode, wanted, owner if foreign else None)


def permissions(home: Home) -> list[Check]:
    found = []
    for path, mode, wanted_mode, owner in exposures(home):
        name = shlex.quote(str(path))
        if mode != wanted_mode:
            detail = f"{path} is open to other users (mode {mode:o})"
            fix = f"Run `gatehouse doctor --fix`, or `chmod {wanted_mode:o} {name}`."
            found.append(
                Check("permissions", "warning" if path.is_dir() else "failure", detail, fix)
            )
        if owner is not None:
            detail = f"{path} does not belong to the home's owner, uid {owner}"
            found.append(Check("permissions", "failure", detail, f"sudo chown {owner} {name}"))
    return found or [Check("permissions", "ok", "only its owner can read the home")]


def secrets(home: Home, config: Config) -> Check:
    lines = (loading.read(home).config or "").split("\n")
    holding = [str(n) for n, line in enumerate(lines, 1) if mask_known(line, config) != line]
    if not holding:
        return Check("secrets", "ok", "config.yaml holds no token or key")
    detail = f"config.yaml holds a token or key, on line {', '.join(holding[:10])}"
    return Check("secrets", "warning", detail, "Move it to .env, and write ${NAME} in its place.")


def workspace(home: Home, config: Config) -> Check:
    if config.terminal.backend == "ssh":
        return Check("workspace", "ok", f"on {config.terminal.ssh_host}")
    folders = Folders.find(config.terminal, home)
    if config.terminal.backend == "local" and (fault := folders.fault(home)):
        return finding("workspace", "failure", fault, "")
    path = str(folders.shared)
    holds_secrets = any(within(str(each), [path]) for each in (folders.user_home, home.root))
    if holds_secrets or within(path, (*_SYSTEM_FOLDERS, *folders.stores(), str(home.root))):
        fix = "Go back to a folder of its own: gatehouse config set terminal.cwd ''"
        return Check("workspace", "warning", f"{path} holds system files or credentials", fix)
    return Check("workspace", "ok", path)


def disk(home: Home) -> Check:
    free = shutil.disk_usage(home.path).free
    detail = f"{free // 2**20:,} MiB free"
    if free >= LOW_SPACE_BYTES:
        return Check("disk", "ok", detail)
    fix = "Free some space. gateway.retention_days limits how much history is kept."
    return Check("disk", "failure" if free < MIN_FREE_BYTES else "warning", detail, fix)


def database(home: Home, further: Callable[[Db], Iterable[Check]]) -> Iterator[Check]:
    """`further` runs only on a database that is whole."""
    try:
        with reading(home) as db:
            if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                yield Check("database", "failure", f"state.db is damaged: {verdict}", _RESTORE)
                return
            yield Check("database", "ok", "state.db is whole")
            try:
                yield Check("audit chain", "ok", f"{audit.verify(db).id:,} entries verified")
            except audit.Tampered as error:
                yield finding("audit chain", "failure", str(error), _RESTORE)
            yield from further(db)
    except StoreError as error:
        yield finding("database", "failure", str(error), _RESTORE)
