"""Bringing a workspace's home up to date with the real one, before a command starts.

Commands can put anything there at any moment. So no link in it is ever followed, no file in it is
opened for writing but a new one, and nothing in it is a mount point.
"""

import fcntl
import json
import os
import pwd
import secrets
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from sandbox.base.backend import BackendError, Workspace
from sandbox.base.view import View
from sandbox.home.plan import Item, Planner

ACCOUNTS = "/etc/passwd"
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MARK = 3  # The fields of an item that say whether it has changed.


def move_in(workspace: Workspace, view: View, passed: Collection[str], *, mounts: bool) -> View:
    """Make the home ready. `passed` names the variables that commands get on purpose. Blocks."""
    try:
        _furnish(workspace, view, passed)
        return replace(view, stand_ins=_accounts(workspace) if mounts else {})
    except OSError as error:
        raise BackendError(f"Cannot prepare {workspace.home}: {error.strerror}.") from error


def _furnish(workspace: Workspace, view: View, passed: Collection[str]) -> None:
    """What a command has changed stays, until the real home's own version changes."""
    home = str(workspace.home)
    planner = Planner(view, str(workspace.home.with_name("cache")), passed)
    # Beside the home, where no sandbox can reach it.
    with open(workspace.home.with_name("home.json"), "a+") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        placed: dict[str, list[str]] = {}
        with suppress(ValueError):  # It is new, or a crash cut it short.
            placed = json.load(record)
        plan = planner.followed({name for name in placed if placed[name][0] == "cache"})
        marks = {name: list(item[:_MARK]) for name, item in plan.items()}
        for name in reversed(placed):
            if marks.get(name) != placed[name]:
                _at(home, name, _remove)
        for name, item in plan.items():
            if marks[name] != placed.get(name) or not os.path.lexists(f"{home}/{name}"):
                inside = planner.cache(name, item.source) if item.kind == "cache" else {}
                for path, each in {name: item, **inside}.items():
                    _at(home, path, _placer(each, over=each is item))
        if marks != placed:
            record.truncate(0)
            json.dump(marks, record)


def _accounts(workspace: Workspace) -> dict[str, str]:
    """A stand-in for the list of users that names this home, since Java and ssh look there."""
    try:
        user, lines = pwd.getpwuid(os.getuid()), Path(ACCOUNTS).read_bytes().splitlines()
    except (KeyError, OSError):
        return {}
    own = f"{user.pw_name}:x:{user.pw_uid}:{user.pw_gid}::{workspace.home}:{user.pw_shell}"
    if own.count(":") != 6:
        return {}
    others = [line for line in lines if not line.startswith(os.fsencode(f"{user.pw_name}:"))]
    path, text = workspace.home.with_name("passwd"), b"\n".join([os.fsencode(own), *others, b""])
    if not path.exists() or path.read_bytes() != text:
        draft = path.with_suffix(f".{secrets.token_hex(8)}")
        draft.write_bytes(text)
        draft.replace(path)
    return {os.path.realpath(ACCOUNTS): str(path)}


def _at(home: str, path: str, change: Callable[[int, str], None]) -> None:
    """Whatever is in the way is a command's own doing, and is left as it is."""
    *folders, name = path.split("/")
    with suppress(OSError), _entered(home, folders) as folder:
        change(folder, name)


@contextmanager
def _entered(home: str, folders: list[str]) -> Iterator[int]:
    descriptor = os.open(home, _FOLDER)
    try:
        for name in folders:
            descriptor, above = os.open(name, _FOLDER, dir_fd=descriptor), descriptor
            os.close(above)
        yield descriptor
    finally:
        os.close(descriptor)


def _remove(folder: int, name: str) -> None:
    """A folder goes only if no command has left anything in it."""
    try:
        os.unlink(name, dir_fd=folder)
    except IsADirectoryError:
        os.rmdir(name, dir_fd=folder)


def _placer(item: Item, *, over: bool) -> Callable[[int, str], None]:
    def place(folder: int, name: str) -> None:
        if item.kind in ("folder", "cache"):
            os.mkdir(name, 0o700, dir_fd=folder)
        elif not over:
            _create(item, folder, name)
        else:
            draft = f".gatehouse-{secrets.token_hex(8)}"
            try:
                _create(item, folder, draft)
                os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                os.unlink(draft, dir_fd=folder)

    return place


def _create(item: Item, folder: int, name: str) -> None:
    def new(path: str, flags: int) -> int:
        return os.open(path, flags, 0o600, dir_fd=folder)

    if item.kind == "link":
        os.symlink(item.source, name, dir_fd=folder)
    elif item.kind == "text":
        with open(name, "xb", opener=new) as file:
            file.write(item.text)
    else:
        with open(item.source, "rb") as source, open(name, "xb", opener=new) as file:
            shutil.copyfileobj(source, file)
            file.flush()
            status = os.fstat(source.fileno())
            os.fchmod(file.fileno(), status.st_mode & 0o777)
            os.utime(file.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
