"""A turn's changes as a unified diff, for people to read."""

import difflib
import os
import re
from collections.abc import Callable, Iterator

from core.visible import visible, visible_line
from sandbox.checkpoints.entries import WHY_UNKEPT, Entry, Kind
from sandbox.checkpoints.store import Store
from sandbox.checkpoints.turns import Change

MAX_FILE_BYTES = 512 * 2**10
MAX_COMPARED_LINES = 2000  # difflib's time grows with the square of this.
MAX_CHARS = 1_000_000
CONTEXT = 3
Mask = Callable[[str], str]
_SETTINGS_FILE = re.compile(
    r"\.(env|envrc|netrc|npmrc|pypirc|pgpass|git-credentials)([-._~\d].*)?|.*\.env(~|\.bak|\.old)?"
)
_NAME = re.compile(r"\s*(export\s+)?[A-Za-z_][\w.-]{0,60}\s*=(?=\s*[^=\s])")
_HUNK = re.compile(r"(?<=[-+])\d+")


class _NotShown(Exception):
    """Its text says why."""


def shown_path(path: str, workspace: str) -> str:
    return visible_line("." if path == workspace else path.removeprefix(workspace + "/"))


def settings_in(changes: list[Change]) -> set[str]:
    """The content of files such as `.env`, which is as secret once moved to another name."""
    sides = (side for c in changes if _is_settings(c.path) for side in (c.before, c.after))
    return {side.content for side in sides if side and side.pieces}


def _is_settings(path: str) -> bool:
    return bool(_SETTINGS_FILE.fullmatch(os.path.basename(path)))


def render(
    store: Store, workspace: str, changes: list[Change], mask: Mask, settings: set[str]
) -> str:
    parts, size = [], 0
    of_git = sum("/.git/" in change.path for change in changes)  # A commit writes a dozen.
    changes = [change for change in changes if "/.git/" not in change.path]
    for done, change in enumerate(changes):
        if size > MAX_CHARS:
            parts.append(f"# {len(changes) - done:,} more are not shown. Name a path to see one.\n")
            break
        name = mask(shown_path(change.path, workspace))
        old, new = (f"a/{name}" if change.before else ""), (f"b/{name}" if change.after else "")
        lines = [f"--- {old or '/dev/null'}", f"+++ {new or '/dev/null'}"]
        if change.before and change.after and change.before.mode != change.after.mode:
            lines.append(f"# Mode {change.before.mode:o} became {change.after.mode:o}.")
        try:
            lines += _body(store, change, mask, settings)
        except _NotShown as reason:
            lines.append(f"# {reason}")
        parts.append(visible("\n".join(lines)) + "\n")
        size += len(parts[-1])
    if of_git:
        parts.append(f"# git's own files are not compared ({of_git:,}).\n")
    return "".join(parts)


def _body(store: Store, change: Change, mask: Mask, settings: set[str]) -> list[str]:
    sides = (change.before, change.after)
    texts = [_text(store, entry) for entry in sides]
    # Whole files are masked, since a hunk may hold the middle of a key without its first line.
    old, new = (_lines(mask(text)) for text in texts)
    if _is_settings(change.path) or any(side and side.content in settings for side in sides):
        old, new = ([_name_only(line) for line in lines] for lines in (old, new))
    if old == new and texts[0] != texts[1]:
        raise _NotShown("Only masked values differ.")
    return list(_hunks(old, new))


def _text(store: Store, entry: Entry | None) -> str:
    if entry is None:
        return ""
    if entry.kind in WHY_UNKEPT:
        raise _NotShown(f"No copy is kept, because {WHY_UNKEPT[entry.kind]}.")
    if entry.kind is not Kind.FILE:
        return f"(a link to {entry.content})\n" if entry.content else f"(a {entry.kind})\n"
    if entry.size > MAX_FILE_BYTES:
        raise _NotShown(f"Too large to show: {entry.size:,} bytes.")
    pieces = [store.read(digest) for digest in entry.pieces]
    if None in pieces:
        raise _NotShown("Its copy is damaged.")
    data = b"".join(filter(None, pieces))
    if b"\0" in data:
        raise _NotShown(f"Not text: {entry.size:,} bytes.")
    return data.decode(errors="backslashreplace")


def _lines(text: str) -> list[str]:
    *lines, rest = text.split("\n")
    return [*lines, f"{rest}\n\\ No newline at end of file"] if rest else lines


def _name_only(line: str) -> str:
    """In such a file, any value may be a secret, whatever it looks like."""
    name = _NAME.match(line)
    return f"{name[0] if name else ''}[REDACTED]" if line.strip() else line


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    start = max(0, _shared(old, new) - CONTEXT)
    end = max(0, _shared(old[start:][::-1], new[start:][::-1]) - CONTEXT)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if min(len(old), len(new)) > MAX_COMPARED_LINES:
        raise _NotShown(f"Too many lines to compare: {len(old):,} became {len(new):,}.")
    for line in list(difflib.unified_diff(old, new, lineterm="", n=CONTEXT))[2:]:
        yield _HUNK.sub(lambda at: str(int(at[0]) + start), line) if line[0] == "@" else line


def _shared(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
