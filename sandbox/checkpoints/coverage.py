"""What the latest checkpoint lacks, and which of its files a conversation made."""

import os
import re
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from sandbox.base.folders import within
from sandbox.checkpoints import folders, turns
from sandbox.checkpoints.entries import WHY_UNKEPT, Entry, Kind, Scope, is_folder, same

_PATH_LIKE = re.compile(r"[\w./+@-]+")


class Held(NamedTuple):
    unkept: list[str]  # No copy is kept, and no tool rebuilds them.
    made: bool  # Whether the conversation made all of the paths that were asked about.


def held(
    db: sqlite3.Connection, scope: Scope, conversation: str, since: float, paths: Sequence[str]
) -> Held:
    unkept = [
        path
        for root in scope.roots
        for path, entry in folders.everything(db, root, left_out=True)
        if entry.kind is not Kind.REBUILT
    ]
    made = _made_by(db, scope.workspace, conversation, since) if paths else {}
    # `rm -rf build dist` clears its own work also where one of the two was never made.
    there = [path for path in paths if path in made or os.path.lexists(path)] or paths
    return Held(unkept, all(_is_as_made(db, scope, path, made) for path in there))


def is_named(text: str, directory: str, unkept: Sequence[str], roots: Sequence[str]) -> bool:
    """Whether any word of a command could mean one of these files, or a folder above one."""
    meant = set()
    for path in unkept:
        meant.add(os.path.basename(path))
        while path not in roots and within(path, roots):
            meant.add(path)
            path = os.path.dirname(path)
    words = set(_PATH_LIKE.findall(text)) if meant else ()
    return any(
        os.path.basename(word) in meant or os.path.normpath(os.path.join(directory, word)) in meant
        for word in words
    )


def _made_by(
    db: sqlite3.Connection, workspace: str, conversation: str, since: float
) -> dict[str, Entry | None]:
    """Each path that began in this conversation, as the conversation last left it."""
    made: dict[str, Entry | None] = {}
    older: set[tuple[int, int]] = set()  # Files that were there before, wherever they are now.
    theirs: set[str] = set()  # What a rollback or git puts back at one of these is not new.
    for turn in reversed(turns.newest_first(db, workspace)):
        if turn.about.conversation != conversation or turn.at < since:
            continue
        for step in turns.steps(db, turn.about.key):
            ours = step.path in made and same(made[step.path], step.before)
            new = step.before is None and step.path not in theirs
            if step.own and not step.doubtful and (ours or new):
                made[step.path] = step.after
            else:
                made.pop(step.path, None)
            if step.before and not ours:
                older.add(_identity(step.before))
                theirs.add(step.path)
    return {path: now for path, now in made.items() if not now or _identity(now) not in older}


def _identity(entry: Entry) -> tuple[int, int]:
    """A move keeps both. A new file may be given a freed inode, but not its time."""
    return entry.inode, entry.mtime_ns


def _is_as_made(
    db: sqlite3.Connection, scope: Scope, path: str, made: dict[str, Entry | None]
) -> bool:
    root = max((root for root in scope.roots if within(path, [root])), key=len, default="")
    if path not in made or not root:
        return False
    root_id = folders.root_id(db, root)
    now = [(path, folders.entries(db, root_id, os.path.dirname(path)).get(os.path.basename(path)))]
    if is_folder(now[0][1]):
        now += folders.beneath(db, root_id, path)
    return all(
        entry is None
        or entry.kind is Kind.REBUILT
        or (entry.kind not in WHY_UNKEPT and name in made and same(made[name], entry))
        for name, entry in now
    )
