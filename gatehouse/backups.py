"""A home as one archive: a consistent copy of `state.db`, and the files that people wrote."""

import itertools
import os
import sqlite3
import tarfile
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from core import database
from core.errors import GatehouseError
from core.home import Home
from gatehouse import homes

MAX_FILES = 100_000
#: At the top of a home. Another profile's, or what a running gateway makes again by itself.
_NOT_KEPT = (
    *("profiles", "backups", "logs", "bin", "tirith", "cache", "sandboxes", "checkpoints"),
    *("state.db-*", "*.lock", "*.sock", "*.url", "control.key", "*.tmp", "draft-*"),
)


class Backup(NamedTuple):
    path: Path
    left_out: list[Path]  # Links to folders, broken links, sockets and the like.


def is_kept(name: str) -> bool:
    return not any(fnmatchcase(name, pattern) for pattern in _NOT_KEPT)


def is_used(home: Home) -> bool:
    return any(map(os.path.exists, (home.config, home.env, home.database)))


def links(home: Home) -> dict[Path, Path]:
    """Each link among what a restore replaces, and where it leads."""
    tops = [path for path in home.path.glob("*") if is_kept(path.name)]
    inner = [path for top in tops if not top.is_symlink() for path in top.rglob("*")]
    return {path: path.readlink() for path in sorted((*tops, *inner)) if path.is_symlink()}


def stamp() -> str:
    return time.strftime("%Y%m%d-%H%M%S", time.gmtime())


def make_folder(home: Home) -> Path:
    if not home.backups.exists():
        home.backups.mkdir(mode=0o700, exist_ok=True)
        home.hand_over(home.backups)
    return home.backups


def create(home: Home, target: Path | None = None) -> Backup:
    """Write to a new file, or into a folder. A failure leaves no archive behind."""
    if not is_used(home):
        raise GatehouseError(f"There is nothing to back up in {home.path}.")
    with homes.explained("No backup was made"):
        target = target or make_folder(home)
        taken = GatehouseError(f"{target} exists already. Name a new file, or a folder.")
        if target.is_dir():
            folder, names = target, _numbered(target, f"gatehouse-{home.profile}-{stamp()}")
        elif os.path.lexists(target):
            raise taken
        elif target.parent.is_dir():
            folder, names = target.parent, iter([target])
        else:
            raise GatehouseError(f"There is no folder {target.parent}. Make it first.")
        paths = list(_contents(home.path))
        if len(paths) > MAX_FILES:
            raise GatehouseError(f"{home.path} holds over {MAX_FILES:,} files. Move some out.")
        with tempfile.TemporaryDirectory(".tmp", dir=folder) as scratch:
            draft = Path(scratch, "archive")
            _write(home, [path for path in paths if path.is_file()], draft)
            if target.is_relative_to(home.root):
                home.hand_over(draft)
            if (target := next(filter(_reserve, names), None)) is None:
                raise taken
            draft.replace(target)
    return Backup(target, [path for path in paths if not path.is_file()])


def other_profile(home: Home, archive: Path) -> str:
    """The profile that it was made of, if that is not this one. A file's name may be changed."""
    try:
        with tarfile.open(archive) as packed:
            profile = packed.pax_headers.get("comment", "")
    except (tarfile.TarError, EOFError, zlib.error, OSError):
        return ""  # Restoring it says what is wrong, where skipping it would pick an older one.
    return "" if profile == home.profile else profile


def _numbered(folder: Path, stem: str) -> Iterator[Path]:
    yield folder / f"{stem}.tar.gz"
    for number in itertools.count(2):
        yield folder / f"{stem}-{number}.tar.gz"


def _reserve(path: Path) -> bool:
    """Take a name in one step, since another backup may want the same one."""
    try:
        path.touch(0o600, exist_ok=False)
    except FileExistsError:
        return False
    return True


def _contents(folder: Path, top: bool = True) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if top and not is_kept(path.name):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _contents(path, top=False)
        else:
            yield path


def _write(home: Home, paths: list[Path], draft: Path) -> None:
    draft.touch(0o600)
    with draft.open("wb") as file:
        with tarfile.open(
            fileobj=file,
            mode="w:gz",
            compresslevel=3,
            dereference=True,
            pax_headers={"comment": home.profile},
        ) as archive:
            for path in paths:
                source = _snapshot(path, draft.parent) if path == home.database else path
                archive.add(source, str(path.relative_to(home.path)))
        file.flush()
        os.fsync(file.fileno())


def _snapshot(path: Path, folder: Path) -> Path:
    """One read transaction, so writers carry on. It migrates nothing, whatever the version."""
    copy = folder / path.name
    copy.touch(0o600)
    with (
        database.explained(path),
        closing(sqlite3.connect(path, timeout=database.LOCK_WAIT_SECONDS)) as live,
        closing(sqlite3.connect(copy)) as db,
    ):
        live.backup(db)
        database.check(db, path)
    return copy
