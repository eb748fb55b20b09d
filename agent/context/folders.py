"""Which folders of a workspace an action works in."""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath

from agent.context.reading import FOREIGN
from approvals.actions import Action, Kind, Site

MAX_WORDS = 100  # Of a command, that are tried as paths.
MAX_DEPTH = 20
_QUOTED = re.compile(r"""(?<=["'])[^"'\n]{1,300}(?=["'])""")
_WORD = re.compile(r"""[^\s"'`;|&<>()=,:]{1,300}""")


def worked_in(action: Action, site: Site) -> list[str]:
    """From the workspace's top, outer ones first. Some may be files, or not exist.

    `site` is as the action left it, so it knows where a `cd` went.
    """
    top = PurePosixPath(site.writable[0] if site.writable else site.directory)
    folders: dict[str, None] = {}
    for path in map(PurePosixPath, map(posixpath.normpath, _paths(action, site))):
        steps = path.relative_to(top).parts[:MAX_DEPTH] if path.is_relative_to(top) else ()
        for depth, step in enumerate(steps, 1):
            if step in FOREIGN or not step.isprintable():
                break
            folders["/".join(steps[:depth])] = None
    return list(folders)


def _paths(action: Action, site: Site) -> Iterator[str]:
    if action.kind in (Kind.READ, Kind.WRITE):
        yield from (str(action.arguments.get(name, "")) for name in ("path", "to"))
    elif action.kind in (Kind.COMMAND, Kind.CODE):
        start = action.text[: 100 * MAX_WORDS]
        found = (islice(way.finditer(start), MAX_WORDS) for way in (_QUOTED, _WORD))
        words = [word[0] for each in found for word in each]
        for directory in dict.fromkeys((action.directory, site.directory)):
            yield from (posixpath.join(directory, word) for word in dict.fromkeys((".", *words)))
