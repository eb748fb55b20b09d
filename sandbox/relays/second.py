"""The second sandbox: the caller's view, plus one program's login.

The login is not where it usually is. It lies in a home whose name is drawn for each call, and
there is no /proc to read that name from. So no link or path of the caller's can lead to it.
"""

import os
import pwd
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from sandbox.base import settings_files
from sandbox.base.folders import within
from sandbox.base.view import Access, View
from sandbox.home.furnishing import ACCOUNTS
from sandbox.local import bubblewrap, sockets
from sandbox.relays.channel import NotRelayed
from sandbox.relays.logins import Login

EMPTY = "/dev/gatehouse-empty"  # A directory in which nothing can appear.
CACHE, TEMPORARY = "/dev/gatehouse-cache", "/dev/shm"
_HOMES = "/dev/gatehouse-login"
#: Files of a login that may name other parts of it by their absolute paths.
_NAMING = (
    ".kube/config",
    ".ssh/config",
    ".aws/config",
    ".config/gcloud/configurations/config_default",
)


@dataclass
class Plan:
    """How one allowed call is to run."""

    argv: list[str]
    program: str  # The real file.
    directory: str
    login: Login
    env: dict[str, str]
    mounts: list[str] = field(default_factory=list)  # More of bubblewrap's arguments.
    replaced: dict[str, bytes] = field(default_factory=dict)  # Files of the login, by name.
    home_option: tuple[str, str] | None = None  # Names a part of the login, in place of HOME.
    copies: Path | None = None  # It sees these in place of all that the caller can write.


class Builder:
    """Makes bubblewrap's arguments. They refer to `descriptors`, which `cleanup` closes. Blocks."""

    def __init__(self, plan: Plan, view: View, cleanup: ExitStack) -> None:
        self._plan, self._view, self._cleanup = plan, view, cleanup
        self._home = f"{_HOMES}/{secrets.token_hex(16)}"
        self.descriptors: list[int] = []
        self.argv = [plan.program, *plan.argv[1:]]
        in_home = (plan.login.paths or plan.login.kept) and not plan.home_option
        self._env = {**plan.env, "HOME": self._home if in_home else view.user_home}
        if plan.home_option:
            self.argv[1:1] = [plan.home_option[0], f"{self._home}/{plan.home_option[1]}"]

    def arguments(self, source: Mapping[str, str], cache: Path) -> list[str]:
        """`source` is the gateway's environment."""
        plan, login = self._plan, self._plan.login
        shown = (os.path.realpath(_expanded(path)) for path in login.sockets)
        rules = {path: Access.READ for path in shown if self._is_trusted(path)}
        accounts = os.path.realpath(ACCOUNTS)
        stand_ins = {path: file for path, file in self._view.stand_ins.items() if path != accounts}
        view = replace(self._view, rules=self._view.rules | rules, stand_ins=stand_ins)
        covered = sockets.in_sight(view) if login.sockets or login.remote else []
        if covered is None:
            raise NotRelayed("Other programs' Unix sockets could not all be hidden.")
        if plan.copies:
            (plan.copies / "tmp").mkdir(exist_ok=True)
            view = replace(view, temporary=str(plan.copies / "tmp"))
        processes = "machine" if login.processes else "unseen"
        *words, _ = bubblewrap.arguments(
            view, plan.directory, lasting=False, sockets=covered, processes=processes
        )
        if plan.copies:
            words += _in_place_of_writable(view, plan.copies)
        words += ["--perms", "0111", "--dir", _HOMES, "--perms", "0700", "--dir", self._home]
        if plan.directory == EMPTY:
            words += ["--perms", "0555", "--dir", EMPTY]
        if not login.processes:
            words += _least_proc(plan.program)
        if login.paths or login.kept or login.moved or login.remote:
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            words += ["--bind", str(cache), CACHE, *self._login(source)]
            words += ["--ro-bind-data", self._data(_accounts(self._env["HOME"])), accounts]
        for name, value in self._env.items():
            words += ["--setenv", name, value]
        return [*words, *plan.mounts]

    def _login(self, source: Mapping[str, str]) -> Iterator[str]:
        login, user_home = self._plan.login, self._view.user_home
        for name in sorted({*login.paths, *login.kept}):
            yield from self._show(
                f"{user_home}/{name}", f"{self._home}/{name}", writable=name in login.kept
            )
        for name in filter(lambda name: within(name, login.paths + login.kept), _NAMING):
            if (text := self._read(f"{user_home}/{name}")) and text != (moved := self._moved(text)):
                yield from ("--ro-bind-data", self._data(moved), f"{self._home}/{name}")
        for name, text in self._plan.replaced.items():
            yield from ("--ro-bind-data", self._data(text), f"{self._home}/{name}")
        for variable in login.moved:
            if found := re.fullmatch(r"(unix://)?(/.*)", source.get(variable, "")):
                paths = found[2].split(":")
                # Not in the home, whose name a variable must not give away.
                places = [f"{_HOMES}/{secrets.token_hex(16)}" for _ in paths]
                for path, place in zip(paths, places, strict=True):
                    yield from self._show(path, place, writable=False)
                self._env[variable] = (found[1] or "") + ":".join(places)

    def _show(self, path: str, place: str, *, writable: bool) -> Iterator[str]:
        if not self._is_trusted(real := os.path.realpath(path)):
            return
        if (text := self._read(real)) is not None:
            yield from ("--perms", "0600", "--file", self._data(self._moved(text)), place)
        else:
            yield from ("--bind" if writable else "--ro-bind", real, place)

    def _read(self, path: str) -> bytes | None:
        return settings_files.read(path) if self._is_trusted(os.path.realpath(path)) else None

    def _is_trusted(self, real: str) -> bool:
        """Not what a sandbox can write, such as dotfiles that are kept in the workspace."""
        view = self._view
        plantable = within(real, view.plantable) and view.access(real) is not Access.HIDDEN
        return os.path.exists(real) and not plantable

    def _moved(self, text: bytes) -> bytes:
        for name in (*self._plan.login.paths, *self._plan.login.kept):
            old = re.escape(os.fsencode(f"{self._view.user_home}/{name}")) + rb"(?![\w.-])"
            text = re.sub(old, os.fsencode(f"{self._home}/{name}"), text)
        return text

    def _data(self, data: bytes) -> str:
        descriptor = os.memfd_create("login")
        self._cleanup.callback(os.close, descriptor)
        os.pwrite(descriptor, data, 0)
        self.descriptors.append(descriptor)
        return str(descriptor)


def _expanded(path: str) -> str:
    return os.path.expanduser(path.replace("{uid}", str(os.getuid())))


def _in_place_of_writable(view: View, copies: Path) -> Iterator[str]:
    """Whole folders, since a file that is mounted alone could be left behind by a rename."""
    for path, access in sorted(view.rules.items()):
        if access is Access.WRITE and os.path.exists(path):
            copy = copies / path[1:]
            if os.path.isdir(path):
                copy.mkdir(parents=True, exist_ok=True)
            yield from ("--ro-bind", str(copy) if copy.exists() else os.devnull, path)


def _least_proc(program: str) -> Iterator[str]:
    """What a program needs in order to find itself, and for /dev/stdout to work."""
    real = f"{_HOMES}/{secrets.token_hex(16)}"
    yield from ("--proc", real, "--symlink", program, "/proc/self/exe")
    for number in range(3):
        yield from ("--symlink", f"{real}/self/fd/{number}", f"/proc/self/fd/{number}")


def _accounts(home: str) -> bytes:
    """ssh goes by this list, and not by HOME. The caller's own names a home that it can write."""
    user, lines = f"gatehouse:x:{os.getuid()}:{os.getgid()}", []
    with suppress(KeyError, OSError):
        user = f"{pwd.getpwuid(os.getuid()).pw_name}:x:{os.getuid()}:{os.getgid()}"
        lines = Path(ACCOUNTS).read_text(errors="replace").splitlines()
    others = [line for line in lines if line.split(":")[2:3] != [str(os.getuid())]]
    return "\n".join([*others, f"{user}::{home}:/bin/sh", ""]).encode()
