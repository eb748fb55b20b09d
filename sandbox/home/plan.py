"""What a workspace's home should hold, going by the real one. Nothing is written here.

Tools keep their things under dot names. Those folders are rebuilt, so that they can be written at
any depth: settings and state as copies, and installed programs as links. The rest is links.
"""

import hashlib
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import Literal, NamedTuple

from sandbox.base import settings_files
from sandbox.base.folders import CREDENTIAL_STORES, within
from sandbox.base.mounts import USUAL_HOMES
from sandbox.base.patience import MountTable
from sandbox.base.view import Access, View, parent

MAX_FOLLOWED = 10_000  # Entries that are compared with the real home before each command.
MAX_FILE_BYTES = 8 << 20  # A larger file is linked.
SMALL_TREE = 50  # Entries. A larger tree of data is a cache, and is copied only once.
MAX_CACHE_ENTRIES = 20_000
MAX_COPIED_BYTES = 256 << 20  # Of all that one plan copies.

_OF_MANY_TOOLS = ("", ".config", ".local", ".local/share", ".local/state")
_OF_PROGRAMS = ("bin", "shims", "site-packages", "node_modules")  # Each entry is linked.
_ARCHIVES = (".jar", ".zip", ".whl", ".crate", ".gz", ".tgz", ".xz", ".zst", ".pack", ".gem")


class Item(NamedTuple):
    kind: Literal["folder", "link", "copy", "text", "cache"]
    source: str = ""
    stamp: str = ""  # Changes when the source does.
    text: bytes = b""


def belongs_to_tools(name: str) -> bool:
    """Of an entry at the top of the home. Go alone does without the dot."""
    return name == "go" or (name.startswith(".") and name not in (".", ".."))


class Planner:
    def __init__(self, view: View, cache: str, passed: Collection[str]) -> None:
        self._view, self._cache, self._passed = view, cache, passed
        self._room = MAX_COPIED_BYTES
        self._mounts = MountTable()  # One look into a silent mount would hold up every command.
        opened = (path for path, access in view.rules.items() if access is not Access.HIDDEN)
        self._above_opened = {step for path in opened for step in _steps(path)}

    def followed(self, known_caches: Collection[str]) -> dict[str, Item]:
        """By path in the home, each folder before its entries. Nearer ones win the limit."""
        plan = {".cache": Item("link", self._cache)}
        waiting = [("", self._view.user_home, False)]
        for folder, source, small in waiting:
            for name, item in islice(self._entries(folder, source), MAX_FOLLOWED - len(plan)):
                fits = small
                if item.kind == "folder" and not _is_a_tools_own(name):
                    if name in known_caches:
                        item = item._replace(kind="cache")
                    elif self._is_installation(name, item.source):
                        item = item._replace(kind="link")
                    elif not (fits := small or self._is_small(item.source)):
                        programs = self._holds_programs(item.source)
                        item = item if programs else Item("cache", item.source)
                if plan.setdefault(name, item).kind == "folder":
                    waiting.append((name, item.source, fits))
        return plan

    def cache(self, top: str, source: str) -> dict[str, Item]:
        """All that a cache holds, or nothing: part of one may be worse than none."""
        plan, waiting, room = dict[str, Item](), [(top, source)], self._room
        for folder, path in waiting:
            for name, item in self._entries(folder, path, in_cache=True):
                plan[name] = item
                waiting += [(name, item.source)] * (item.kind == "folder")
                if len(plan) > MAX_CACHE_ENTRIES or self._room < 0:
                    self._room = room
                    return {}
        return plan

    def _entries(
        self, folder: str, source: str, *, in_cache: bool = False
    ) -> Iterator[tuple[str, Item]]:
        for entry in self._listed(source):
            name = f"{folder}/{entry.name}".lstrip("/")
            with suppress(OSError):  # It has just gone, or is not this user's to see.
                if item := self._item(name, entry, in_cache):
                    yield name, item

    def _item(self, name: str, entry: os.DirEntry[str], in_cache: bool) -> Item | None:
        view, link = self._view, Item("link", entry.path)
        real = self._target(entry) if entry.is_symlink() else entry.path
        if not real or (real in view.rules and view.rules[real] is not Access.HIDDEN):
            return link  # Never a copy of what the operator has opened, and may close again.
        # By name as well, since a store may have appeared after the view was taken.
        hidden = view.access(real) is Access.HIDDEN or name in CREDENTIAL_STORES
        if name in settings_files.SETTINGS_FILES and hidden:
            return self._without_credentials(real)
        if hidden:
            return link if real in self._above_opened or name in USUAL_HOMES else None
        if self._mounts.is_stuck(real):
            return link
        status, folder = os.stat(real), name.rpartition("/")[0]
        own = status.st_uid == os.geteuid() and status.st_mode & stat.S_IRUSR
        plain = not entry.is_symlink() or _is_a_tools_own(name) or _is_a_tools_own(folder)
        if not (own and plain and belongs_to_tools(name.partition("/")[0])):
            return link
        if not in_cache and folder.rpartition("/")[2] in _OF_PROGRAMS:
            return link
        if stat.S_ISDIR(status.st_mode):
            return Item("folder", real)
        if not stat.S_ISREG(status.st_mode):
            return None
        too_large = status.st_size > min(MAX_FILE_BYTES, self._room)
        # A program finds its libraries from where it really is.
        if name.endswith(_ARCHIVES) or (not in_cache and (too_large or status.st_mode & 0o100)):
            return link
        self._room -= status.st_size
        return Item("copy", real, f"{status.st_ino} {status.st_size} {status.st_ctime_ns}")

    def _target(self, entry: os.DirEntry[str]) -> str:
        """Where a link leads, if in one step and where no sandbox could have had a say."""
        named = os.path.normpath(os.path.join(parent(entry.path), os.readlink(entry.path)))
        way = reversed([named, *_steps(named)])
        if any(self._mounts.is_stuck(step) or os.path.islink(step) for step in way):
            return ""
        direct = named == os.path.realpath(entry.path) and not within(entry.path, [named])
        return named * (direct and not within(named, (*self._view.plantable, "/proc", "/sys")))

    def _without_credentials(self, path: str) -> Item | None:
        data = settings_files.read(path)
        text = settings_files.without_credentials(data or b"", self._passed)
        return Item("text", path, hashlib.sha256(text).hexdigest(), text) if text else None

    def _listed(self, folder: str) -> Iterator[os.DirEntry[str]]:
        if not self._mounts.is_stuck(folder):
            with suppress(OSError), os.scandir(folder) as entries:
                yield from entries

    def _is_installation(self, name: str, path: str) -> bool:
        programs = f"{path}/bin"
        return name.endswith("/.git") or self._mounts.is_stuck(programs) or os.path.isdir(programs)

    def _is_small(self, path: str) -> bool:
        waiting, count = [path], 0
        for folder in waiting:
            for entry in self._listed(folder):
                if (count := count + 1) > SMALL_TREE:
                    return False
                waiting += [entry.path] * entry.is_dir(follow_symlinks=False)
        return True

    def _holds_programs(self, path: str, depth: int = 3) -> bool:
        """Such as `.nvm/versions`, which has `node/v22/bin`."""
        if path.rpartition("/")[2] in _OF_PROGRAMS:
            return True
        inside = (entry.path for entry in self._listed(path) if entry.is_dir(follow_symlinks=False))
        return depth > 0 and any(self._holds_programs(one, depth - 1) for one in islice(inside, 20))


def _steps(path: str) -> Iterator[str]:
    while path != "/":
        yield (path := parent(path))


def _is_a_tools_own(name: str) -> bool:
    """Such as `.cargo` and `.config/git`."""
    return name.rpartition("/")[0] in _OF_MANY_TOOLS
