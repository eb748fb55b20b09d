"""Search names or contents beneath one folder, following no link and opening nothing withheld.

This is run as a script where the files are, so it uses only the standard library of Python 3.8.
"""

from __future__ import annotations

import errno
import json
import os
import re
import signal
import stat
import sys
from collections.abc import Callable, Iterator
from fnmatch import translate
from typing import Any

_NOISE = {".git", ".hg", ".venv", "node_modules", "__pycache__"}
_NOT_FILES = ("/proc", "/sys", "/dev")
_MASK = "[REDACTED]"
_BEGIN = "-----BEGIN "
_MARGIN = 2000  # Sent on each side of a match, so that a secret is still whole when it is masked.


class OutOfTime(Exception):
    pass


def entries(root: str, withheld: re.Pattern[str]) -> Iterator[tuple[int, str, str]]:
    """Each entry as (its folder's descriptor, its name, its path from the root)."""
    is_folder = stat.S_ISDIR(os.lstat(root).st_mode)
    start = root if is_folder else os.path.dirname(root)
    os.chdir(start)
    if os.getcwd() != start:
        raise OSError(errno.ELOOP, "")
    if not is_folder:
        yield os.open(".", os.O_RDONLY), os.path.basename(root), os.path.basename(root)
        return
    for folder, folders, files, descriptor in os.fwalk("."):
        inside = f"{folder}/"[2:]
        names = sorted(
            n for n in folders + files if not withheld.match(f"{root.rstrip('/')}/{inside}{n}")
        )
        inner = set(folders).intersection(names)
        for name in names:
            yield descriptor, name, inside + name + "/" * (name in inner)
        folders[:] = [n for n in sorted(inner - _NOISE) if root + inside + n not in _NOT_FILES]


def content(folder: int, name: str, limit: int) -> str | None:
    """Empty for what is not text. None for a file that is too large or is a hard link."""
    if not stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode):
        return ""
    with open(
        os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb"
    ) as file:
        status = os.fstat(file.fileno())
        if status.st_nlink > 1 or status.st_size > limit or not stat.S_ISREG(status.st_mode):
            return None
        data = file.read(limit)
    if data.startswith((b"\xff\xfe\0\0", b"\0\0\xfe\xff")):
        return data.decode("utf-32", "replace")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16", "replace")
    try:
        return "" if b"\0" in data else data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def masker(source: str) -> Callable[[str], str]:
    """From the text of `core/secret_shapes.py`, which cannot be imported where this runs."""
    if not source:
        return str
    if sys.version_info < (3, 11):  # noqa: UP036  # No possessive repeats; the alarm bounds time.
        source = re.sub(r"(?<=[*+}])\+", "", source)
        source = source.replace("import cache", "import lru_cache as cache")
    shapes: dict[str, Any] = {}
    exec(source, shapes)
    return lambda text: shapes["mask_shapes"](text, False)


def keeping_lines(text: str, mask: Callable[[str], str]) -> str:
    """Mask a text, giving a private key as many masks as it had lines."""
    # Not by a pattern that looks ahead: it is so slow that other threads would wait for it.
    first, *rest = text.split(_BEGIN)
    pieces = []
    for piece in (first, *(_BEGIN + each for each in rest)):
        masked = mask(piece)
        lost = piece.count("\n") - masked.count("\n")
        pieces.append(masked.replace(_MASK, _MASK + f"\n{_MASK}" * lost, 1))
    return "".join(pieces)


def matches(
    text: str, pattern: re.Pattern[str], mask: Callable[[str], str]
) -> Iterator[tuple[int, str, str, int]]:
    """Each as (the line's number, the line masked, the line as it is, where the match begins).

    The pattern meets only masked text, so whether it matches says nothing about a secret.
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    pairs = zip(lines(keeping_lines(text, mask)), lines(text))  # noqa: B905
    for number, (line, real) in enumerate(pairs if text else ()):
        if found := pattern.search(line):
            at = found.start()
            start, end = max(0, at - _MARGIN), at + _MARGIN
            hidden = max(0, len(real) - len(line))
            yield number + 1, line[start:end], real[start : end + hidden], at - start


def lines(text: str) -> Iterator[str]:
    """As `split` gives them, but a few at a time: all at once take many times the text's memory."""
    start = 0
    while (end := text.find("\n", start + 8192)) >= 0:
        yield from text[start:end].split("\n")
        start = end + 1
    yield from text[start:].split("\n")


def chooser(glob: str) -> Callable[[str, str], object]:
    """Whether a (name, path) is wanted. Each `**/` stands for any number of folders, or none."""
    glob = re.sub(r"^(?:\*\*/)+(?=[^/]+$)", "", glob)
    parts = [translate(part)[:-2] for part in glob.split("**/")]  # Less the closing `\Z`.
    pattern = re.compile("(?:.*/)?".join(parts) + "/?", re.DOTALL)
    return lambda name, path: pattern.fullmatch(path if "/" in glob else name)


def search(order: dict[str, Any], hits: list[Any], skipped: list[str]) -> None:
    pattern = re.compile(order["pattern"]) if order["pattern"] else None
    wanted, mask = chooser(order["glob"]), masker(order["shapes"])
    for folder, name, path in entries(order["root"], re.compile(order["withheld"], re.I)):
        if not wanted(name, path):
            continue
        if pattern is None:
            hits.append((path, 0, "", "", 0))
        else:
            try:
                text = content(folder, name, order["file_bytes"])
            except OSError:
                text = None
            skipped += [path] * (text is None)
            for match in matches(text or "", pattern, mask):
                hits.append((path, *match))
                if len(hits) > order["limit"]:
                    break
        if len(hits) > order["limit"]:
            return


def _give_up(*_: object) -> None:
    raise OutOfTime


def main(order: dict[str, Any]) -> int:
    hits: list[Any] = []
    skipped: list[str] = []
    finished = True
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(order["seconds"])
    try:
        search(order, hits, skipped)
        signal.alarm(0)
    except OutOfTime:
        finished = False
    except OSError as error:
        print(f"errno {error.errno}")
        return 1
    print(
        "\x1e" + json.dumps({"hits": hits, "skipped": len(skipped), "finished": finished}) + "\x1e"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1])))
