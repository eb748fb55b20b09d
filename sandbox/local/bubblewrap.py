"""Turning a view into bubblewrap's arguments."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sandbox.base.patience import MountTable
from sandbox.base.view import Access, View, entries, parent


def arguments(
    view: View,
    directory: str,
    *,
    lasting: bool,
    sockets: Iterable[str] = (),
    processes: str = "own",
) -> list[str]:
    """Everything between `bwrap` and the command. `lasting` also hides stores made later.

    `processes` says what /proc shows: its `own`, the `machine`'s, or nothing if `unseen`.
    """
    view = replace(view, rules=dict(view.rules))
    view.rules.update(dict.fromkeys(sockets, Access.HIDDEN))
    links = _freeze_home(view) if lasting else []
    _replace_unlistable(view)
    _add_ancestors(view)
    words = ["--unshare-pid"] * (processes != "machine")
    words += ["--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    # A new session has no terminal to push keystrokes into.
    words += ["--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    words += [] if view.network or view.namespace else ["--unshare-net"]
    words += ["--ro-bind", "/", "/", "--dev", "/dev"]
    words += {"own": ["--proc", "/proc"], "unseen": ["--tmpfs", "/proc"], "machine": []}[processes]
    # Root owns the kernel's settings, and needs no capability for most.
    if os.geteuid() == 0 and processes == "own":
        words += ["--ro-bind", "/proc/sys", "/proc/sys"]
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
    for path, stand_in in view.stand_ins.items():
        words += ["--ro-bind", stand_in, path]
    if view.read_only and view.rules["/tmp"] == Access.HIDDEN:
        words += ["--remount-ro", "/tmp"]
    return [*words, *links, "--chdir", directory, "--"]


def _freeze_home(view: View) -> list[str]:
    """Show only the entries that exist now, in the folders where credential stores appear."""
    links, mounts = [], MountTable()
    for name in ("", "/.config"):
        folder = view.user_home + name
        if folder == "/" or os.path.islink(folder) or not os.path.isdir(folder):
            continue
        if view.access(folder) != Access.READ:
            continue
        view.rules[folder] = Access.HIDDEN
        for entry in entries(folder):
            if entry.is_symlink():
                with suppress(OSError):  # It has just gone.
                    links += ["--symlink", os.readlink(entry.path), entry.path]
            elif not mounts.is_stuck(entry.path):  # bubblewrap would fail on it, or hang.
                view.rules.setdefault(entry.path, Access.READ)
    return links


def _replace_unlistable(view: View) -> None:
    """bubblewrap cannot mount beneath a folder that it may enter but not list, such as mode 0711.

    An empty folder takes its place, and holds only the entries that lead to a rule.
    """
    steps = {step for path in view.rules for step in (path, *_parents(path))} - {"/"}
    closed = {
        folder
        for folder in set(map(parent, steps)) - {"/"}
        if view.access(folder) != Access.HIDDEN and not os.access(folder, os.R_OK)
    }
    view.rules.update({step: view.access(step) for step in steps if parent(step) in closed})
    view.rules.update(dict.fromkeys(closed, Access.HIDDEN))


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
