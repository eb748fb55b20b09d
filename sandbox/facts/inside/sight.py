"""What the look may see and run, and until when."""

import glob
import os
import re
import stat
import subprocess
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

MAX_READ = 256 * 1024
MAX_LISTED = 20


class Unknown(Exception):
    """Its text completes "not known, because"."""


class Seen(NamedTuple):
    text: str  # Empty if there is nothing to say.
    body: str = ""
    files: dict[str, int] | None = None  # Those that go, by what a checkpoint does with them.


class Sight:
    """The sandbox enforces the view. This knows it too, so that hidden is never taken for empty."""

    def __init__(self, orders: dict[str, Any]) -> None:
        self.directory: str = orders["directory"]
        self.max_file_bytes: int = orders["max_file_bytes"]
        self._visible: dict[str, bool] = orders["visible"]
        self._kept: dict[str, bool] = orders["kept"]
        self._withheld = re.compile(orders["withheld"], re.IGNORECASE)
        self._confined: bool = orders["confined"]
        self._deadline: float = orders["deadline"]

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.time()

    def sees(self, real: str) -> bool:
        return _nearest(self._visible, real)

    def is_checkpointed(self, real: str) -> bool:
        return _nearest(self._kept, real)

    def may_quote(self, real: str) -> bool:
        return self.sees(real) and not self._withheld.match(real)

    def name(self, path: str) -> str:
        return path.removeprefix(self.directory.rstrip("/") + "/")

    def require(self, path: str) -> str:
        """Its real path."""
        if not self.sees(real := os.path.realpath(path)):
            raise Unknown(f"the sandbox cannot see {self.name(path)}")
        return real

    def matches(self, pattern: str) -> list[str]:
        self.require(os.path.dirname(re.split(r"[*?\[]", pattern)[0]))
        return sorted(glob.glob(pattern.replace("[^", "[!")))

    def read(self, path: str) -> str:
        real, name = self.require(path), self.name(path)
        if not (self.may_quote(real) and self.may_quote(path)):
            raise Unknown(f"{name} may hold secrets")
        try:
            if not stat.S_ISREG(os.stat(real).st_mode):
                raise Unknown(f"{name} is not a plain file")
            with open(os.open(real, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
                data = file.read(MAX_READ + 1)
        except FileNotFoundError:
            raise Unknown(f"{name} does not exist now") from None
        if b"\0" in data:
            raise Unknown(f"{name} is not text")
        if len(data) > MAX_READ:
            raise Unknown(f"{name} is over {size(MAX_READ)}")
        if holds_secrets(text := data.decode(errors="replace")):
            raise Unknown(f"{name} may hold secrets")
        return text

    def run(self, folder: str, *argv: str, env: dict[str, str] | None = None) -> str | None:
        """What a system program prints, or None if it fails."""
        if not self._confined:
            raise Unknown(f"there is no sandbox to run {argv[0]} in")
        try:
            done = subprocess.run(
                argv,
                cwd=self.require(folder),
                env={**os.environ, "LC_ALL": "C", **(env or {})},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=max(self.seconds_left, 0.01),
            )
        except subprocess.TimeoutExpired:
            raise Unknown(f"{argv[0]} took too long") from None
        except (FileNotFoundError, NotADirectoryError) as error:
            raise Unknown(f"{self.name(error.filename)} does not exist now") from None
        return None if done.returncode else os.fsdecode(done.stdout)


def holds_secrets(text: str) -> bool:
    """Of a kind that masking would miss: a part of a key, or the data of a Kubernetes Secret."""
    return bool(re.search(r"PRIVATE KEY|\bkind\W{1,4}Secret\b", text))


def _nearest(rules: dict[str, bool], path: str) -> bool:
    while path not in rules and path != "/":
        path = path.rpartition("/")[0] or "/"
    return rules.get(path, False)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def size(amount: float) -> str:
    if amount < 1000:
        return count(int(amount), "byte")
    for unit in ("kB", "MB", "GB"):
        amount /= 1000
        if amount < 999.95:
            return f"{amount:.1f} {unit}"
    return f"{amount / 1000:,.1f} TB"


def listing(lines: Iterable[str], total: int) -> str:
    """A name with a line break in it must not pass for two."""
    shown = [line.replace("\n", r"\n") for line in list(lines)[:MAX_LISTED]]
    return "\n".join(shown + [f"… and {total - len(shown):,} more"] * (total > len(shown)))


def lines_changed(diff: str) -> str:
    hunks = re.sub(r"(?m)^--- .*\n\+\+\+ .*$", "", diff)
    marks = [line[:1] for line in hunks.split("\n")]
    return f"{count(marks.count('+'), 'line')} added, {marks.count('-'):,} removed"
