"""Who is at work in a workspace, and so whose turn a change belongs to.

A span lasts from one checkpoint to a later one. It is a file in the store, locked by the process
that does the work. Every process sees it, and one that a crash left behind is plain to see.
"""

import fcntl
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

from sandbox.checkpoints.store import make_folders

FOLDER = "running"


class Work(IntEnum):
    """Of several at once, the highest is taken to have made a change."""

    WAITING = 0  # A turn between its commands.
    BACKGROUND = 1
    COMMAND = 2
    EXACT = 3  # It writes only the paths that it names.


class About(NamedTuple):
    key: str  # Never used for another turn, unlike a number after a purge.
    who: str = ""
    label: str = ""
    conversation: str = ""
    turn: str = ""  # Its name in the audit log.


class Span(NamedTuple):
    id: str
    turn: About
    work: Work
    paths: frozenset[str] = frozenset()
    # Filled in when it begins.
    workspace: str = ""
    roots: tuple[str, ...] = ()
    began: float = 0
    abandoned: bool = False


class Claim(NamedTuple):
    span: Span
    own: bool
    doubtful: bool  # Someone else may have been writing at the same time.


class Hold:
    """Keeps a span alive. Released without a checkpoint, the span counts as abandoned."""

    def __init__(self, store: str, turn: About, work: Work, paths: Iterable[str] = ()) -> None:
        self.span = Span(os.urandom(12).hex(), turn, work, frozenset(paths))
        make_folders(store, FOLDER)
        self._path = os.path.join(store, FOLDER, self.span.id)
        self._file = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def release(self) -> None:
        if not os.fstat(self._file).st_size:  # It never began.
            with suppress(FileNotFoundError):
                os.unlink(self._path)
        os.close(self._file)


def begin(store: str, span: Span) -> None:
    text = json.dumps(span._replace(paths=list(span.paths)))  # type: ignore[arg-type]
    with open(os.path.join(store, FOLDER, span.id), "r+") as file:
        file.write(text)


def end(store: str, id: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(store, FOLDER, id))


def ids(store: str) -> list[str]:
    try:
        return os.listdir(os.path.join(store, FOLDER))
    except (FileNotFoundError, NotADirectoryError):
        return []


def current(store: str) -> list[Span]:
    return [span for id in ids(store) if (span := _load(os.path.join(store, FOLDER, id)))]


def _load(path: str) -> Span | None:
    try:
        with open(path) as file:
            id, turn, work, paths, workspace, roots, began, _ = json.load(file)
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                abandoned = True
            except BlockingIOError:
                abandoned = False
    except (FileNotFoundError, ValueError):  # It has just ended, or has not yet begun.
        return None
    fields = (Work(work), frozenset(paths), workspace, tuple(roots), began, abandoned)
    return Span(id, About(*turn), *fields)


def claims(spans: list[Span], path: str) -> list[Claim]:
    """The turns under which a change of `path` is recorded."""
    able = [span for span in spans if span.work is not Work.EXACT or path in span.paths]
    if not able:
        return []
    maker = max(able, key=lambda span: (span.work, span.began))
    if maker.work is Work.WAITING:
        return [Claim(span, own=False, doubtful=False) for span in able]
    if maker.work is not Work.COMMAND:
        return [Claim(maker, own=True, doubtful=maker.abandoned or maker.work is Work.BACKGROUND)]
    # Of two commands at once, the later has run for less of the time, so a change is likelier its.
    rivals = [s for s in able if s.work is Work.COMMAND and s.turn.key != maker.turn.key]
    first = Claim(maker, own=True, doubtful=maker.abandoned or bool(rivals))
    return [first, *(Claim(span, own=False, doubtful=True) for span in rivals)]
