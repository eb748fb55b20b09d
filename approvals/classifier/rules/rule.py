"""The one form that every rule has, ours or an operator's."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from approvals.actions import Effect, Finding
from approvals.classifier.shell.calls import Call
from approvals.classifier.shell.syntax import is_dynamic

Test = Callable[[Call], object]


@dataclass(frozen=True, slots=True)
class Rule:
    """Matches a call that meets every condition given. Lists of names are split at spaces."""

    key: str
    why: str
    catches: tuple[str, ...]
    spares: tuple[str, ...]
    effect: Effect = Effect.ASK
    program: str = ""  # Any of these; any program at all if empty.
    #: Its first operands. `,` separates choices, `|` choices of one word; `**` is any words.
    subcommand: str = ""
    any_flag: str = ""
    unless_flag: str = ""
    any_argument: str = ""  # Globs.
    access: str = ""  # Uses a file in one of these ways...
    zone: str = ""  # ...that lies in one of these zones...
    recursive: bool = False  # ...and, if set, everything below it.
    when: Test | None = None
    destructive: bool = True
    routine: bool = False  # See `Finding`.
    #: Acts only on the files that it names, so it reaches out only if one of them is outside.
    local: bool = False

    def matches(self, call: Call) -> bool:
        """The cheap conditions come first. `program` has been met by looking the rule up."""
        if self.subcommand and not has_subcommand(call, self.subcommand):
            return False
        if self.any_flag and not call.has(*self.any_flag.split()):
            return False
        if self.access and not self._uses_a_file(call):
            return False
        if self.any_argument and not self._has_argument(call):
            return False
        if self.unless_flag and any(is_set(call, flag) for flag in self.unless_flag.split()):
            return False
        return self.when is None or bool(self.when(call))

    def finding(self, call: Call, text: str) -> Finding:
        contained = self.local and not call.context.remote and _stays_inside(call)
        return Finding(
            self.key, self.effect, self.why, text, self.destructive, not contained, self.routine
        )

    def _uses_a_file(self, call: Call) -> bool:
        return any(
            use.how in self.access.split()
            and not use.zones.isdisjoint(self.zone.split())
            and (use.recursive or not self.recursive)
            for use in call.accesses
        )

    def _has_argument(self, call: Call) -> bool:
        globs = self.any_argument.split()
        return any(fnmatchcase(word, glob) for word in call.args for glob in globs)


def _stays_inside(call: Call) -> bool:
    if {"sudo", "doas", "su", "chroot"}.intersection(call.context.launchers):
        return False
    return not any("outside" in use.zones or is_dynamic(use.word) for use in call.accesses)


def is_set(call: Call, flag: str) -> bool:
    """Stricter than `Call.has`, since this spares a command: spelt out, and not turned off."""
    given = call.options.get(flag)
    if (
        not given
        or "--no-" + flag[2:] in call.options
        or (flag == "-n" and "--no-dry-run" in call.options)
    ):
        return False
    return given[-1].lower() not in ("none", "false", "0") and not is_dynamic(given[-1])


def has_subcommand(call: Call, patterns: str) -> bool:
    """A word just after an option may be that option's value, so it may be passed over."""
    for anywhere, choices, needed in _alternatives(patterns):
        if needed and needed.isdisjoint(call.args):
            continue
        matched, after_option = {0}, False  # How many words each way of reading has matched.
        for word in call.args:
            if word[:1] == "-":
                after_option = "=" not in word
                continue
            further = {n + 1 for n in matched if any(_is(word, each) for each in choices[n])}
            if len(choices) in further:
                return True
            matched = further | matched if after_option or anywhere else further
            after_option = False
            if not matched:
                break
    return False


@lru_cache(maxsize=1024)
def _alternatives(patterns: str) -> list[tuple[bool, list[list[str]], frozenset[str]]]:
    """For each: if it may start anywhere, each word's choices, and words that it needs one of."""
    found = []
    for wanted in map(str.split, patterns.split(",")):
        anywhere = wanted[0] == "**"
        choices = [each.split("|") for each in wanted[anywhere:]]
        literal = next((each for each in choices if "*" not in "".join(each)), ())
        found.append((anywhere, choices, frozenset(literal)))
    return found


def _is(word: str, choice: str) -> bool:
    return word == choice or ("*" in choice and fnmatchcase(word, choice))


def argument(pattern: str) -> Callable[[Call], bool]:
    """A condition: some operand matches this regular expression, whole."""
    return lambda call: any(re.fullmatch(pattern, word) for word in call.operands)
