"""How many files and bytes a command would delete or overwrite."""

import difflib
import heapq
import os
import stat
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from sandbox.checkpoints.entries import Kind
from sandbox.checkpoints.reading import OPEN_FOLDER, folder_kind, opened
from sandbox.facts.inside import repository
from sandbox.facts.inside.sight import (
    MAX_LISTED,
    Seen,
    Sight,
    Unknown,
    count,
    lines_changed,
    listing,
    size,
)


class Tally:
    """Follows no link, and counts each path once."""

    def __init__(self, sight: Sight) -> None:
        self.files: Counter[str] = Counter()
        self.bytes = self.folders = 0
        self.gap = ""  # Why there may be more.
        self.largest: list[tuple[int, str]] = []
        self._sight, self._counted = sight, set[str]()

    def add(self, path: str, recursive: bool) -> None:
        folder, name = os.path.split(path)  # With a final slash, a link is followed.
        path = os.path.normpath(os.path.join(os.path.realpath(folder), name))
        if not self._sight.sees(path):
            raise Unknown(f"the sandbox cannot see {self._sight.name(path)}")
        waiting = [(path, self._lies_in_rebuilt(path))]
        while waiting:
            if self._sight.seconds_left <= 0:
                self.gap = "counting ran out of time"
                return
            path, rebuilt = waiting.pop()
            try:
                waiting += self._visit(path, rebuilt, recursive)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                self.gap = "some of it cannot be read"

    def _visit(self, path: str, rebuilt: bool, recursive: bool) -> list[tuple[str, bool]]:
        if path in self._counted:
            return []
        if not self._sight.sees(path):
            self.gap = "the sandbox hides some of it"
            return []
        status = os.lstat(path)
        if not stat.S_ISDIR(status.st_mode):
            self._counted.add(path)
            self._note(path, status.st_size, rebuilt)
            return []
        names = os.listdir(path)
        if names and not recursive:
            return []
        self._counted.add(path)
        self.folders += 1
        rebuilt = rebuilt or _is_rebuilt(path)
        return [(os.path.join(path, name), rebuilt) for name in names]

    def _note(self, path: str, length: int, rebuilt: bool) -> None:
        fate = "large" if length > self._sight.max_file_bytes else "kept"
        fate = "rebuilt" if rebuilt else fate if self._sight.is_checkpointed(path) else "outside"
        self.files[fate] += 1
        self.bytes += length
        heapq.heappush(self.largest, (length, path))
        if len(self.largest) > MAX_LISTED:
            heapq.heappop(self.largest)

    def _lies_in_rebuilt(self, path: str) -> bool:
        while (path := os.path.dirname(path)) != "/" and self._sight.is_checkpointed(path):
            if _is_rebuilt(path):
                return True
        return False

    def seen(self) -> Seen:
        total = self.files.total()
        text = f"{count(total, 'file')}, {size(self.bytes)}"
        ranked = sorted(self.largest, key=lambda each: (-each[0], each[1]))
        lines = [f"{self._sight.name(path)} ({size(length)})" for length, path in ranked]
        if self.gap:
            text = f"at least {text} ({self.gap})"
        elif total == 1:
            text, lines = lines[0], []
        elif not total:
            text = (
                count(self.folders, "empty folder") if self.folders else "nothing that exists now"
            )
        files = {**self.files, "bytes": self.bytes, "uncounted": int(bool(self.gap))}
        return Seen(text, listing(lines, total) if lines else "", files)


def _is_rebuilt(path: str) -> bool:
    above, name = os.path.split(path)
    try:
        with opened(above, OPEN_FOLDER) as folder:
            return folder_kind(folder, name) is Kind.REBUILT
    except OSError:
        return False


def deleted(sight: Sight, targets: list[dict[str, Any]]) -> Seen:
    tally = Tally(sight)
    for target in targets:
        for path in _paths(sight, target):
            tally.add(path, target["recursive"])
            if sight.seconds_left <= 0:
                tally.gap = "counting ran out of time"
                break
    return tally.seen()


def overwritten(sight: Sight, targets: list[dict[str, Any]]) -> Seen:
    tally, diffs = Tally(sight), []
    for target in targets:
        for path in _paths(sight, target):
            sources = [each for source in target["sources"] for each in _paths(sight, source)]
            into = os.path.isdir(sight.require(path))
            pairs = [(f"{path}/{os.path.basename(each.rstrip('/'))}", each) for each in sources]
            for old, new in pairs if into else [(path, sources[0] if sources else "")]:
                real = sight.require(old)
                if os.path.isdir(real) and os.path.isdir(new):
                    _merge(tally, sight.require(new), real)
                elif os.path.isfile(real):
                    tally.add(real, False)
                    with suppress(Unknown):  # Its size still tells what goes.
                        diffs += [_diff(sight, old, new)] if new else []
    if not (tally.files or tally.gap):
        return Seen("")
    seen = tally.seen()
    if len(diffs) == tally.files.total() == 1:
        return Seen(f"{seen.text}: {lines_changed(diffs[0])}", diffs[0], seen.files)
    return seen


def _merge(tally: Tally, source: str, goal: str) -> None:
    """A folder that is copied onto another replaces the files that both have."""
    for folder, _, names in os.walk(source):
        for name in names:
            if tally.gap:
                return
            tally.add(os.path.join(goal, os.path.relpath(folder, source), name), False)


def _diff(sight: Sight, old: str, new: str) -> str:
    before, after = (sight.read(path).splitlines() for path in (old, new))
    if len(before) + len(after) > 4000:
        raise Unknown("comparing them would take too long")
    names = sight.name(old), sight.name(new)
    return "\n".join(difflib.unified_diff(before, after, *names, n=2, lineterm=""))


def _paths(sight: Sight, target: dict[str, Any]) -> Iterable[str]:
    if "find" in target:
        found = sight.run(target["folder"], "find", *target["find"])
        for start in target["starts"]:
            sight.require(os.path.join(target["folder"], start))
        if found is None:
            raise Unknown("find fails there now")
        return (os.path.join(target["folder"], name) for name in found.split("\0") if name)
    if "clean" in target:
        return repository.cleaned(sight, target["folder"], target["clean"])
    return sight.matches(target["path"]) if target["pattern"] else [target["path"]]
