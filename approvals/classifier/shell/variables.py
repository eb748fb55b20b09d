"""What each variable may hold at one point of a command."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from approvals.classifier.shell.calls import Call
from approvals.classifier.shell.expansion import HOMES, MAX_ALTERNATIVES, MAX_EXPANDED
from approvals.classifier.shell.options import like
from approvals.classifier.shell.outline import ASSIGNMENT, DECLARATIONS
from approvals.classifier.shell.syntax import Command, Stream, Word

MAX_VALUES = 8  # Kept of those that branches may have left. A longer loop's are all kept.
MAX_ELEMENTS = 128  # A longer array counts as unknown.

_MENTION = re.compile(r"\$\{?(\w+)")
_HERE = re.compile(r"\$PWD\b|\$\{PWD\}|\$\(pwd\)|`pwd`")


def array(elements: Sequence[str]) -> Word:
    value = Word(f"({' '.join(elements)})")
    origins = (each.output.origins for each in elements if isinstance(each, Word))
    value.dynamic, value.elements = True, elements
    value.output = Stream(None, frozenset().union(*origins))
    return value


class Variables:
    def __init__(self, charge: Callable[[int], None]) -> None:
        self.values: dict[str, list[str]] = {"IFS": [" "]}
        self._charge = charge
        self._branches: list[dict[str, list[str]]] = []  # What each open one has replaced.
        self._calls: list[dict[str, list[str]]] = [{}]  # What each one's own variables hide.

    def replace(self, name: str, values: Iterable[str]) -> None:
        if self._branches:
            self._branches[-1].setdefault(name, self.values.get(name, []))
        self.values[name] = list(dict.fromkeys(values))
        self._charge(len(self.values[name]))

    def add(self, name: str, values: Sequence[str]) -> None:
        earlier = self.values.get(name, [])
        room = max(MAX_VALUES, len(values), len(earlier))
        self.replace(name, list(dict.fromkeys((*values, *earlier)))[:room])

    def enter_branch(self) -> None:
        """Starts what may not run, or runs in a subshell."""
        self._branches.append({})

    def leave_branch(self) -> None:
        for name, earlier in self._branches.pop().items():
            later, self.values[name] = self.values[name], earlier
            self.add(name, later)

    @contextmanager
    def arguments(self, words: Sequence[str] | None) -> Iterator[None]:
        """For the length of a call. None leaves `$1` and `$@` unknown."""
        self._calls.append({})
        self._make_local(["@"])
        self.replace("@", [] if words is None else _arguments(words))
        yield
        for name, hidden in self._calls.pop().items():
            self.replace(name, hidden)

    def _make_local(self, names: Iterable[str]) -> None:
        for name in names:
            self._calls[-1].setdefault(name, self.values.get(name, []))

    def assign(self, command: Command, assignments: Iterable[str], here: str) -> None:
        lasting = not command.words or command.words[0] in DECLARATIONS
        if command.words[:1] == ["local"]:
            self._make_local(word.partition("=")[0] for word in command.words[1:])
        assigned: dict[str, list[str]] = {}
        for word in assignments:
            match = ASSIGNMENT.match(word)
            if not match or HOMES.fullmatch(match[1]):
                continue
            values, value = assigned.setdefault(match[1], []), word[match.end() :]
            if here[0] == "/" and (start := _HERE.match(value)):  # A later `cd` changes it.
                value = here + value[start.end() :]
            elements = word.elements if isinstance(word, Word) else None
            if len(value) <= MAX_EXPANDED and len(elements or ()) <= MAX_ELEMENTS:
                values.append(like(word, value))
            lasting = lasting and "[" not in match[0]
        used = set(_MENTION.findall(command.text)) if assigned else set()
        for name, values in assigned.items():
            # After `a=${a%% *}`, the earlier value is the best guess at the new one.
            reshaped = name in used and any("$" in value or "`" in value for value in values)
            (self.replace if lasting and not reshaped else self.add)(name, values)

    def follow(self, call: Call) -> None:
        """Notes what a builtin does to them."""
        if call.program in ("read", "mapfile", "readarray"):
            self._read(call)
        elif call.program == "set" and call.args[:1] == ["--"]:
            self.replace("@", _arguments(call.args[1:]))
        elif call.program == "shift":
            count = int(call.verb) if re.fullmatch("[0-9]{1,4}", call.verb) else 1
            arrays = (each for each in self.values.get("@", []) if isinstance(each, Word))
            shifted = [array((each.elements or ())[count:]) for each in arrays]
            self._charge(sum(map(len, shifted)))
            self.replace("@", shifted)

    def _read(self, call: Call) -> None:
        text = (call.stdin.text or "").strip()
        whole = "" in call.values("-d") and "\0" not in text
        lines = call.stdin.paths or ([text] if whole else re.split("[\n\0]", text))
        if len(lines) > MAX_ALTERNATIVES or len(text) > MAX_EXPANDED:
            lines = ()
        self._charge(len(text) // 2)
        if call.program != "read":
            self.add(call.verb or "MAPFILE", [array(lines)] * any(lines))
            return
        names = call.operands[:MAX_VALUES]
        rows = [line.split(maxsplit=len(names) - 1) for line in lines]
        if call.stdin.paths:  # A time or a size may come before each.
            rows = [[""] * (len(names) - 1) + [path] for path in lines]
        for at, name in enumerate(names):
            unknown = Word(f"${name}")
            unknown.dynamic, unknown.output = True, Stream(None, call.stdin.origins)
            known = [like(unknown, row[at]) for row in rows if row[at:] and row[at]]
            self.replace(name, [*known, unknown])


def _arguments(words: Sequence[str]) -> list[str]:
    value = array(words)
    return [value] if len(value) <= MAX_EXPANDED else []
