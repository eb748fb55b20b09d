"""What one sandbox sees of this machine. bubblewrap and Landlock enforce the same table."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import lru_cache
from glob import escape, glob
from pathlib import Path

from core.config import loading
from core.config.terminal import TerminalSettings
from core.errors import ConfigError
from core.home import Home
from core.programs import DEFAULT_WORKSPACE, writable_parts
from sandbox.base.backend import Workspace
from sandbox.base.folders import Folders, gateway_code, within
from sandbox.base.passage import Passage
from sandbox.base.settings_files import holding_credentials

RESOLVER = "/etc/resolv.conf"  # Often a link into /run, which is hidden.


class Access(IntEnum):
    HIDDEN = 0
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class View:
    rules: dict[str, Access]  # By real path. The nearest rule above a path decides.
    user_home: str
    temporary: str
    network: bool
    plantable: tuple[str, ...] = ()  # Where some sandbox, maybe another, can change what is there.
    stand_ins: dict[str, str] = field(default_factory=dict)  # Files shown in place of others.
    namespace: tuple[str, ...] = ()  # Words that enter the network gate's. For bubblewrap only.
    read_only: bool = False  # Then so is the private /tmp.

    def access(self, path: str) -> Access:
        while path not in self.rules:
            path = parent(path)
        return self.rules[path]

    def for_looking(self) -> "View":
        """The same files, with nothing writable and no network."""
        rules = {path: min(access, Access.READ) for path, access in self.rules.items()}
        return replace(self, rules=rules, network=False, read_only=True)

    def through(self, passage: Passage) -> "View":
        network, stand_ins = self.network or passage.opened, self.stand_ins | passage.files
        return replace(self, network=network, stand_ins=stand_ins, namespace=passage.namespace)


def parent(path: str) -> str:
    """Of a real path. A command waits for hundreds of these, and `dirname` is slower."""
    return path.rpartition("/")[0] or "/"


def entries(folder: str) -> list[os.DirEntry[str]]:
    """What a folder holds; nothing if it cannot be listed."""
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def root_secrets(folder: str = "/etc") -> Iterator[str]:
    """What others may not read. Root owns these, so dropping its capabilities is not enough."""
    for entry in entries(folder):
        try:
            status = entry.stat(follow_symlinks=False)
        except OSError:
            continue
        if status.st_mode & stat.S_IROTH:
            yield from root_secrets(entry.path) if stat.S_ISDIR(status.st_mode) else ()
        elif status.st_uid == 0 or status.st_gid in (0, *os.getgroups()):
            yield entry.path


def leaves_by_link(path: str, writable: Iterable[str]) -> bool:
    """Whether a path enters a folder where a sandbox can plant links, and then comes out again."""
    if (real := os.path.realpath(path)) == path:
        return False
    steps = path.split("/")
    passed = [os.path.realpath("/".join(steps[:end])) for end in range(2, len(steps))]
    return any(
        not within(real, [folder]) and any(within(step, [folder]) for step in passed)
        for folder in writable
    )


def writable_folders(folders: Folders, paths: Iterable[str]) -> list[str]:
    return writable_parts(folders.user_home, paths)


def build_view(
    settings: TerminalSettings,
    home: Home,
    folders: Folders,
    workspace: Workspace,
    *,
    secrets: Iterable[str] = (),
    readable: Iterable[str] = (),
    writable: Iterable[str] = (),
) -> View:
    """Look at the disk as it is now. `readable` and `writable` add to the configured paths."""
    user_home = str(folders.user_home)
    own = list(map(str, (workspace.root, workspace.temporary, workspace.cache, workspace.home)))
    wanted = (*folders.expand(settings.writable), *writable)
    plantable = writable_folders(folders, [*own, str(folders.shared), *wanted])

    def exposed(paths: Iterable[str]) -> Iterator[str]:
        """Not what lies in a writable folder, where it could be swapped for a link at any time."""
        for path in paths:
            real = os.path.realpath(path)
            nested = any(within(os.path.dirname(name), plantable) for name in (path, real))
            if not nested and not leaves_by_link(path, plantable) and os.path.exists(real):
                yield real

    def outside_home(paths: Iterable[str]) -> list[str]:
        return [path for path in paths if not within(path, [str(home.root), str(folders.data)])]

    shown = [*outside_home(exposed(folders.expand(settings.readable))), *exposed(readable)]
    opened = writable_folders(folders, [*own, *outside_home(exposed(wanted))])
    rules = {"/tmp": Access.HIDDEN, "/": Access.READ}
    rules |= dict.fromkeys(shown, Access.READ) | dict.fromkeys(opened, Access.WRITE)
    python = os.path.realpath(sys.base_prefix)
    rules |= dict.fromkeys((user_home, python, *gateway_code()), Access.READ)
    for path in exposed([RESOLVER]):
        rules.setdefault(path, Access.READ)

    stores = (*folders.stores(), *secrets, *other_workspaces(home, folders, workspace.root))
    stores += tuple(holding_credentials(user_home))
    # Each rule costs time, so there is none for what this user cannot open anyway.
    reachable = (path for path in stores if _could_open(path))
    for path in set(map(os.path.realpath, reachable)):
        if not within(user_home, [path]) and path not in (*shown, *opened):
            rules[path] = Access.HIDDEN
    if workspace.root != folders.shared and folders.shared != folders.shared.parent:
        rules[str(folders.shared)] = Access.HIDDEN
    # A dotfile manager may keep the gateway's files elsewhere and link to them.
    for path in map(os.path.realpath, (home.root, home.path, home.env, home.config, home.database)):
        if os.path.exists(path):
            rules[path] = Access.HIDDEN
    network = settings.network is True
    return View(rules, user_home, str(workspace.temporary), network, tuple(plantable))


def other_workspaces(home: Home, folders: Folders, own: Path) -> Iterator[str]:
    yield from glob(f"{escape(str(folders.user_home))}/{DEFAULT_WORKSPACE}*")
    if own != folders.shared:  # Also those of homes that are not profiles.
        yield from glob(f"{escape(str(folders.data))}/*/shared")
    for other in home.profiles():
        if other != home:
            theirs = Folders.find(_terminal_settings(other), other)
            # The link says where it last worked, which its environment may have chosen.
            yield from (str(theirs.shared), str(theirs.private / "shared"))


def _terminal_settings(home: Home) -> TerminalSettings:
    """One profile's faulty settings must not stop another's commands."""
    try:
        return _parsed(home, loading.read(home))
    except ConfigError:
        return TerminalSettings()


@lru_cache
def _parsed(home: Home, texts: loading.Texts) -> TerminalSettings:
    return loading.build(home, texts, {"HOME": os.path.expanduser("~")}).terminal


def _could_open(path: str) -> bool:
    try:
        owned = os.stat(path).st_uid == os.geteuid()  # Its owner could change the mode.
    except OSError:
        return False
    return owned or os.access(path, os.R_OK) or os.access(path, os.X_OK)
