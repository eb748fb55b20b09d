"""What the engine answers, small enough to hand to the gateway, and its wording."""

from collections.abc import Iterable
from typing import NamedTuple

from sandbox.checkpoints.diff import shown_path
from sandbox.checkpoints.entries import WHY_UNKEPT, is_folder
from sandbox.checkpoints.turns import Change, Order, Tally, Turn, worth_naming


class Listing(NamedTuple):
    """The first lines of a list that may be very long."""

    lines: list[str]
    total: int

    @classmethod
    def of(cls, lines: Iterable[str], limit: int) -> "Listing":
        every = list(lines)
        return cls(every[:limit], len(every))

    def text(self, limit: int | None = None) -> str:
        lines = self.lines[:limit]
        rest = self.total - len(lines)
        return "\n".join([*lines, f"and {rest:,} more"] if rest else lines)


class Summary(NamedTuple):
    turn: Turn
    tally: Tally


class Details(NamedTuple):
    summary: Summary
    files: Listing
    paths: list[str]  # Absolute, one for each line of `files`.
    diff: str


class Rollback(NamedTuple):
    """What a rollback would do, or did."""

    turn: Turn
    order: Order
    restored: Listing
    left: Listing
    doubtful: bool  # Some of it may be someone else's work.
    number: int = 0  # Its own, once it has changed something.
    key: str = ""  # Its own too.
    failed: bool = False

    def outcome(self) -> str:
        count, turn = self.restored.total, self.turn.number
        if self.failed:
            return (
                f"Turn {turn} is only partly rolled back. Mend the cause, and roll it back again."
            )
        if not count:
            but = "can" if self.left.total else "needs to"
            return f"Nothing of turn {turn} {but} be rolled back."
        return f"Rolled back turn {turn}: {_counted(count, 'file')} as before."


class Usage(NamedTuple):
    size: int
    left_out: Listing
    without_room: int  # Files, of those left out.


def headline(tally: Tally) -> str:
    """Such as "Changed 3 files, deleted 12"."""
    counts = zip(("changed", "deleted", "added"), tally, strict=False)
    (verb, count), *rest = [each for each in counts if each[1]] or [("changed", 0)]
    more = "".join(f", {verb} {count:,}" for verb, count in rest)
    only_folders = 0 < tally.folders == tally.changed + tally.deleted + tally.added
    return f"{verb.capitalize()} {_counted(count, 'folder' if only_folders else 'file')}{more}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def in_reading_order(changes: list[Change]) -> list[Change]:
    """What a person lost comes first: a commit or a build adds more files than a list shows."""
    return sorted(
        worth_naming(changes), key=lambda c: (not c.own, "/.git/" in c.path, not c.before, c.path)
    )


def change_line(change: Change, workspace: str) -> str:
    verb = "added" if not change.before else "changed" if change.after else "deleted"
    line = f"{verb} {_name(change, workspace)}"
    if change.before and change.before.kind in WHY_UNKEPT:
        line += f" (no copy: {WHY_UNKEPT[change.before.kind]})"
    if not change.own:
        return f"{line} ({'probably ' * change.doubtful}not by this turn)"
    return line + _doubt(change)


def step_line(step: Change, workspace: str) -> str:
    verb = "delete" if not step.before else "revert" if step.after else "bring back"
    return f"{verb} {_name(step, workspace)}{_doubt(step)}"


def left_lines(left: dict[str, str], workspace: str) -> list[str]:
    paths = sorted(left, key=lambda path: ("/.git/" in path, path))
    return [f"{shown_path(path, workspace)}: {left[path]}" for path in paths]


def _name(change: Change, workspace: str) -> str:
    return shown_path(change.path, workspace) + "/" * is_folder(change.before or change.after)


def _doubt(change: Change) -> str:
    return " (may be someone else's change)" * change.doubtful
