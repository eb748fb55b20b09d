"""Which of the paths that a command deletes are scratch, going by the disk. It only reads."""

import glob
import os
import re
from collections.abc import Sequence
from itertools import islice

from approvals.actions import Site
from approvals.classifier.contained import (
    CACHE_NAMES,
    COMPILED,
    FOUND,
    is_output_name,
    is_rebuilt_name,
)
from sandbox.base.folders import within
from sandbox.checkpoints import reading
from sandbox.checkpoints.entries import Kind

MAX_MATCHES = 1000
#: One of these that is not there yet loses nothing. One that is there must show what it is.
_USUALLY_REBUILT = CACHE_NAMES | {".venv", "venv"}


class _Unsure(Exception):
    pass


def not_scratch(paths: Sequence[str], site: Site) -> list[str] | None:
    """Those that are neither temporary nor rebuilt by a tool. None if that cannot be told."""
    try:
        return [left for path in paths for left in _judge(path, site)]
    except (_Unsure, OSError, ValueError):
        return None


def is_scratch(paths: Sequence[str], site: Site) -> bool:
    """Whatever a conversation has made."""
    return not_scratch(paths, site) == []


def _judge(path: str, site: Site) -> list[str]:
    # Each name that a command may use for the sandbox's own folders, and where that really is.
    own = {"/tmp": site.temporary, f"{site.user_home}/.cache": site.cache}
    own |= {folder: folder for folder in own.values() if folder}
    shown = [each for each in (*site.writable, *site.readable) if each != "/tmp"]
    lasting = [each for each in shown if each not in own.values()]
    root = max((each for each in (*lasting, *own) if within(path, [each])), key=len, default="")
    rest = path.removeprefix(root)
    if root in lasting:
        return _in_workspace(root, rest)
    # The workspace itself may lie in /tmp.
    start = re.split(r"[*?{$]", path)[0].rstrip("/")
    if not (root and rest.strip("/")) or any(each.startswith(start) for each in lasting):
        raise _Unsure
    _matches(own[root] or root, rest.partition(FOUND)[0])
    return []


def _in_workspace(root: str, rest: str) -> list[str]:
    start, searches, below = rest.partition(FOUND)
    found = _matches(root, start)
    if searches and is_rebuilt_name(below.rpartition("/")[2]):
        return []
    named = [root + start.rstrip("/")]
    return [path for path in found or named if not _is_rebuilt(root, path)]


def _matches(root: str, pattern: str) -> list[str]:
    """All that the shell could match, if no link lies on the way to any of it."""
    root_is = os.path.realpath(root)
    wanted = glob.iglob(glob.escape(root) + pattern.rstrip("/"), include_hidden=True)
    found = list(islice(wanted, MAX_MATCHES + 1))
    if len(found) > MAX_MATCHES:
        raise _Unsure
    # A link may lead somewhere else in the sandbox than it does here, so each folder is checked.
    folders = pattern.rpartition("/")[0]
    while folders:
        above = glob.iglob(glob.escape(root_is) + folders, include_hidden=True)
        if any(map(os.path.islink, above)):
            raise _Unsure
        folders = folders.rpartition("/")[0]
    return found


def _is_rebuilt(root: str, path: str) -> bool:
    names = path.removeprefix(root).split("/")[1:]
    if any(map(is_output_name, names)):
        return True
    if path.endswith(COMPILED) and not os.path.isdir(path):
        return True
    for depth, name in enumerate(names):
        above = os.path.join(root, *names[:depth], ".")
        if not os.path.lexists(f"{above}/{name}"):
            return not _USUALLY_REBUILT.isdisjoint(names[depth:])
        with reading.opened(above, reading.OPEN_FOLDER) as folder:
            if reading.folder_kind(folder, name) is Kind.REBUILT:
                return True
    return False
