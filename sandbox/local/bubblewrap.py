"""Turning a view into bubblewrap's arguments."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sandbox.base.folders import within
from sandbox.base.view import Access, View, entries, parent


def arguments(view: View, directory: str, *, lasting: bool) -> list[str]:
    """Everything between `bwrap` and the command. `lasting` also hides stores made later."""
    view = replace(view, rules=dict(view.rules))
    view.rules.update(dict.fromkeys(_sockets(view), Access.HIDDEN))
    links = _freeze_home(view) if lasting else []
    _add_ancestors(view)
    words = ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    # A new session has no terminal to push keystrokes into.
    words += ["--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    words += [] if view.network else ["--unshare-net"]
    words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    if view.rules["/tmp"] == Access.HIDDEN:
        words += ["--bind", view.temporary, "/tmp"]
    for path, access in sorted(view.rules.items()):
        above = view.access(parent(path))
        # A folder that is mounted cannot be renamed, so writable ones are mounted even if nested.
        needless = access == above != Access.WRITE and parent(path) != "/tmp"
        if needless or path == "/" or (path, access) == ("/tmp", Access.HIDDEN):
            continue
        if access != Access.HIDDEN:
            words += ["--bind-try" if access == Access.WRITE else "--ro-bind-try", path, path]
        elif os.path.isdir(path):
            words += ["--perms", "0555", "--tmpfs", path]
        else:
            words += ["--ro-bind", os.devnull, path]
    return [*words, *links, "--chdir", directory, "--"]


def behind(view: View, path: str) -> str:
    """Where a path in the sandbox really is."""
    shown = [rule for rule, access in view.rules.items() if access and within(rule, ["/tmp"])]
    if within(path, ["/tmp"]) and not within(path, shown):
        return view.temporary + path.removeprefix("/tmp")
    return path


def _sockets(view: View) -> Iterator[str]:
    """Other programs' sockets in plain sight: a read-only mount does not stop `connect`."""
    with suppress(FileNotFoundError), open("/proc/net/unix", errors="surrogateescape") as table:
        names = {line[line.index(" /") + 1 : -1] for line in table if " /" in line}
        for name in names:
            if view.access(name) == Access.HIDDEN:
                continue
            path = os.path.realpath(name)
            named = path in view.rules or within(path, ["/dev", "/proc"])
            with suppress(OSError):
                is_socket = stat.S_ISSOCK(os.stat(path).st_mode)
                if is_socket and not named and view.access(path) == Access.READ:
                    yield path


def _freeze_home(view: View) -> list[str]:
    """Show only the entries that exist now, in the folders where credential stores appear."""
    links = []
    for name in ("", "/.config"):
        folder = view.user_home + name
        if folder == "/" or os.path.islink(folder) or not os.path.isdir(folder):
            continue
        if view.access(folder) != Access.READ:
            continue
        view.rules[folder] = Access.HIDDEN
        for entry in entries(folder):
            if entry.is_symlink():
                links += ["--symlink", os.readlink(entry.path), entry.path]
            else:
                view.rules.setdefault(entry.path, Access.READ)
    return links


def _add_ancestors(view: View) -> None:
    """Mount the writable folders above each rule, so that none can be moved or swapped."""
    for path, access in list(view.rules.items()):
        if access == view.access(parent(path)) == Access.HIDDEN:
            del view.rules[path]  # Already out of sight.
    for path in list(view.rules):
        for folder in _parents(path):
            if view.access(folder) == Access.WRITE:
                view.rules[folder] = Access.WRITE
        if path.startswith("/tmp/") and view.rules["/tmp"] == Access.HIDDEN:
            # The mount point lies in the private /tmp, where a link may have been left for it.
            top = path.split("/")[2]
            view.rules.setdefault(f"/tmp/{top}", Access.HIDDEN)
            if (point := Path(view.temporary, top)).is_symlink():
                point.unlink()


def _parents(path: str) -> Iterator[str]:
    while path != "/":
        yield (path := parent(path))
