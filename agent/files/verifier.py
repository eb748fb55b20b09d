"""The footer that tells the user which writes failed, whatever the model says."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec

from agent.arguments import or_empty
from agent.models.base import ToolCall
from approvals.requests.refusals import INTERRUPTED, UNKNOWN
from core.visible import visible_line

_WRITERS = ("write_file", "patch")
_READERS = ("read_file", "search_files", "send_file", "skill_view", "web_extract", "web_search")
_ANY_FILE = "*"
_Marks = frozenset[tuple[str, ...]]


class _Failure(msgspec.Struct):
    path: str
    marks: _Marks
    why: str  # Empty if the outcome is unknown.


class Verifier:
    def __init__(self, absolute: Callable[[str], str]) -> None:
        self._absolute = absolute
        self._failures: defaultdict[str, list[_Failure]] = defaultdict(list)  # By path.
        self._touched: set[str] = set()  # What other calls changed, or could have.

    def see(self, call: ToolCall, told: str) -> None:
        """Go by what the model was told, which is all that history keeps."""
        ran, unknown = told.startswith("<untrusted>"), told.startswith(UNKNOWN.upper())
        if call.name not in _WRITERS:
            if (ran or unknown) and call.name not in _READERS:
                self._touched.add(_ANY_FILE)
            return
        arguments = or_empty(call)
        path = visible_line(str(arguments.get("path", "")))[:300]
        key, marks = path and self._absolute(path), _marks(arguments)
        # A retry takes the place of the earlier attempt, and so does writing the file anew.
        anew = ran and call.name == "write_file"
        self._failures[key] = [
            each for each in self._failures[key] if each.marks and not (anew or each.marks & marks)
        ]
        if ran:  # These tools fail only by raising.
            self._failures.pop("", None)  # A garbled call, which this one has made good.
        else:
            why = f"[{call.name}] {told.partition(' Do not retry')[0][:400]}"
            self._failures[key].append(_Failure(path, marks, "" if unknown else why))
        if ran or unknown:
            self._touched.add(_ANY_FILE if arguments.get("move_to") else key)

    def notes(self) -> list[str]:
        return [self._note(key, each) for key, some in self._failures.items() for each in some]

    def _note(self, key: str, failure: _Failure) -> str:
        path = failure.path or "A file"
        if not failure.why:
            return f"{path} may not have been changed. {INTERRUPTED}"
        if self._touched & {key, _ANY_FILE}:
            others = "though other calls may have changed the file"
            return f"{path}: one change was NOT made, {others}. {failure.why}"
        return f"{path} was NOT changed. {failure.why}"


def _marks(arguments: dict[str, Any]) -> _Marks:
    """Two calls that share one are the same edit: a retry mends one side, or adds context."""
    old, new = (
        "".join(str(arguments.get(side) or "").split()) for side in ("old_string", "new_string")
    )
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    change = "change", old[head : len(old) - tail], new[head : len(new) - tail]
    deeds = [(deed, "yes") for deed in ("content", "delete", "move_to") if arguments.get(deed)]
    return frozenset(mark for mark in (("old", old), ("new", new), change, *deeds) if any(mark[1:]))


def _alike(one: str, other: str) -> int:
    """How many characters they begin with in common."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
