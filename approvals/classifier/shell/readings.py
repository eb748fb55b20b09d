"""A command once for each set of values that its variables may have."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from approvals.classifier.shell.expansion import Picks, Values, expand, ways_to_pick
from approvals.classifier.shell.options import like
from approvals.classifier.shell.outline import ASSIGNMENT, DECLARATIONS
from approvals.classifier.shell.syntax import Command, Redirect, Word
from approvals.classifier.shell.variables import array

WORD_COST = 8  # Making a word takes about as long as reading this many characters.

_SETS_DEFAULT = re.compile(r"\$\{(\w+):?=")


class Reading(NamedTuple):
    words: list[str]
    assignments: list[str]
    redirects: list[Redirect]


def readings(command: Command, values: Values, charge: Callable[[int], None]) -> Iterator[Reading]:
    assigned = [*map(_spelt_out, (*command.assignments, *_declared(command.words)))]
    targets = [redirect.target for redirect in command.redirects]
    for picks in ways_to_pick((*command.words, *assigned, *targets), values):
        charge(len(command.text) + WORD_COST if picks else 0)
        expander = _Expander(values, picks, charge)
        assignments = [made for word in assigned for made in expander.assignment(word)]
        redirects = [new for old in command.redirects for new in expander.redirect(old)]
        fields = [(word, expander.word(word)) for word in command.words]
        yield Reading([each for _, made in fields for each in made], assignments, redirects)
        if any(_may_be_one(word, made) for word, made in fields):
            kept = ([word] if _may_be_one(word, made) else made for word, made in fields)
            yield Reading([each for made in kept for each in made], assignments, redirects)


def _may_be_one(word: str, made: list[str]) -> bool:
    """`$(find a b)`, `"a b"/$c` and a value that holds a substitution may not split as guessed."""
    if len(made) < 2 or not isinstance(word, Word) or not word.dynamic:
        return False
    return " " in word or any("$(" in each or "`" in each for each in made if word.splits)


def _declared(words: Sequence[str]) -> Sequence[str]:
    if words and words[0] == ":":
        defaults = ((word, _SETS_DEFAULT.match(word)) for word in words)
        return [like(word, f"{match[1]}={word}") for word, match in defaults if match]
    return words[1:] if words and words[0] in DECLARATIONS else ()


def _spelt_out(assignment: str) -> str:
    """`a+=b` as `a=${a}b`."""
    match = ASSIGNMENT.match(assignment)
    if not match or match[0] != f"{match[1]}+=":
        return assignment
    name, added = match[1], assignment[match.end() :]
    elements = assignment.elements if isinstance(assignment, Word) else None
    earlier = Word(f"${{{name}}}" if elements is None else f"${{{name}[@]}}")
    result = Word(f"{name}={earlier}{added}")
    result.__dict__.update(getattr(assignment, "__dict__", {}))
    earlier.dynamic = result.dynamic = True
    result.elements = None if elements is None else [earlier, *elements]
    return result


class _Expander(NamedTuple):
    values: Values
    picks: Picks
    charge: Callable[[int], None]

    def word(self, word: str, *, fields: bool = True) -> list[str]:
        if not isinstance(word, Word):
            return [word]
        made = expand(word, self.values, self.picks, fields=fields)
        # A value is charged in full where it is used, or each `a+=b` would pay for all before it.
        self.charge(sum(map(len, made)) // (1 if fields else 16) + WORD_COST * (len(made) - 1))
        return made

    def assignment(self, word: str) -> list[str]:
        name = match[0] if (match := ASSIGNMENT.match(word)) else ""
        if isinstance(word, Word) and word.elements is not None:
            values: Sequence[str] = [array([m for each in word.elements for m in self.word(each)])]
        else:
            values = self.word(like(word, word[len(name) :]), fields=False)
        return [like(value, name + value) for value in values]

    def redirect(self, redirect: Redirect) -> list[Redirect]:
        written = redirect.target
        escapes = redirect.operator in ("<<", "<<-") and "\\$" in written  # Those are not expanded.
        targets = [written] if escapes else self.word(written, fields=False)
        return [Redirect(redirect.operator, target) for target in targets]
