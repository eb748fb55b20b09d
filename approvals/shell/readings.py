"""A command once for each set of values that its variables may have."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from approvals.shell.expansion import (
    MAX_EXPANDED,
    Picks,
    Variables,
    as_unknown,
    expand,
    ways_to_pick,
)
from approvals.shell.options import like
from approvals.shell.outline import ASSIGNMENT, DECLARATIONS
from approvals.shell.syntax import Command, Redirect, Word

MAX_VALUES = 8  # Of those assigned to a variable, the latest are kept.


class Reading(NamedTuple):
    words: list[str]
    assignments: list[str]
    redirects: list[Redirect]


def readings(command: Command, variables: Variables) -> Iterator[Reading]:
    targets = [redirect.target for redirect in command.redirects]
    shifts = False
    for picks in ways_to_pick((*command.words, *command.assignments, *targets), variables):
        words = _fields(command.words, variables, picks)
        declared = command.words[1:] if words and words[0] in DECLARATIONS else []
        assignments = _assignments((*command.assignments, *declared), variables, picks)
        redirects = [new for old in command.redirects for new in _redirect(old, variables, picks)]
        yield Reading(words, assignments, redirects)
        shifts = shifts or len(words) != len(command.words)
    if shifts:  # A value such as `$(dirname a)` does not split as its text does.
        unknown = [made for word in command.words for made in as_unknown(word)]
        if unknown != words:
            yield Reading(unknown, assignments, redirects)


def assign(variables: dict[str, list[str]], assignments: Sequence[str]) -> None:
    for word in assignments:
        match = ASSIGNMENT.match(word)
        # A value that is only a guess must not hide where the home is.
        if match and not match[1].endswith("HOME") and len(word) <= MAX_EXPANDED:
            add_value(variables, match[1], like(word, word[match.end() :]))


def add_value(variables: dict[str, list[str]], name: str, value: str) -> None:
    earlier = [each for each in variables.get(name, ())[:MAX_VALUES] if each != value]
    variables[name] = [value, *earlier][:MAX_VALUES]


def _fields(words: Sequence[str], variables: Variables, picks: Picks) -> list[str]:
    return [made for word in words for made in expand(word, variables, picks)]


def _assignments(words: Sequence[str], variables: Variables, picks: Picks) -> list[str]:
    made: list[str] = []
    for word in words:
        name = match[0] if (match := ASSIGNMENT.match(word)) else ""
        values = expand(like(word, word[len(name) :]), variables, picks, fields=False)
        made += (like(value, name + value) for value in values)
    return made


def _redirect(redirect: Redirect, variables: Variables, picks: Picks) -> list[Redirect]:
    written = redirect.target
    targets = expand(written, variables, picks, fields=False)
    if redirect.operator in ("<<", "<<-") and isinstance(written, Word) and targets != [written]:
        # Both, since a `\$x` in the body is not expanded.
        targets = [like(written, written + targets[0])]
    return [Redirect(redirect.operator, target) for target in targets]
