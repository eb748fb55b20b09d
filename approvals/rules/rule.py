"""The one form that every rule has, ours or an operator's."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from approvals.actions import Effect, Finding
from approvals.shell.calls import Access, Call
from approvals.shell.syntax import is_dynamic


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
    when: Callable[[Call], object] | None = None
    destructive: bool = True
    routine: bool = False  # See `Finding`.
    #: Acts only on the files that it names, so it reaches out only if one of them is outside.
    local: bool = False

    def matches(self, call: Call) -> bool:
        return bool(
            (not self.subcommand or has_subcommand(call, self.subcommand))
            and (not self.any_flag or call.has(*self.any_flag.split()))
            and (not self.access or any(map(self._covers, call.accesses)))
            and (not self.any_argument or self._has_argument(call))
            and not any(is_set(call, flag) for flag in self.unless_flag.split())
            and (self.when is None or self.when(call))
        )

    def finding(self, call: Call, text: str) -> Finding:
        contained = self.local and not call.context.remote and _stays_inside(call)
        return Finding(
            self.key, self.effect, self.why, text, self.destructive, not contained, self.routine
        )

    def _covers(self, access: Access) -> bool:
        return (
            not access.zones.isdisjoint(self.zone.split())
            and access.how in self.access.split()
            and (access.recursive or not self.recursive)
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
    for pattern in patterns.split(","):
        wanted = pattern.split()
        anywhere = wanted[0] == "**"
        choices = [each.split("|") for each in wanted[anywhere:]]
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


def _is(word: str, choice: str) -> bool:
    return word == choice or ("*" in choice and fnmatchcase(word, choice))


def argument(pattern: str) -> Callable[[Call], bool]:
    """A condition: some operand matches this regular expression, whole."""
    return lambda call: any(re.fullmatch(pattern, word) for word in call.operands)
