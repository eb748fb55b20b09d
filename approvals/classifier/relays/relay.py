"""One relayed program's rules, made ready, and the first of them that fits a call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice

from approvals.classifier.relays import options
from approvals.classifier.relays.options import Given
from core.config.relays import RelaySettings, VerbSettings

MAX_ARGUMENTS = 2000  # No rule fits a call with more, so it asks.
MAX_OPTIONS = 100
STRICT = ("read", "write", "local")  # These rules hold only if they list every option given.


@dataclass
class Reading:
    """A call's arguments, as one rule reads them."""

    rule: VerbSettings
    verb: list[str] = field(default_factory=list)
    given: list[Given] = field(default_factory=list)
    operands: dict[int, str] = field(default_factory=dict)  # By their index in the arguments.

    @property
    def unlisted(self) -> list[Given]:
        return [each for each in self.given if not each.listed]

    def values(self, name: str) -> list[str]:
        return [each.value for each in self.given if each.option and each.option.name == name]

    @property
    def files(self) -> list[tuple[int, int]]:
        """Where each path that it reads begins: which argument, and how far into it."""
        operand = options.pattern(self.rule.operands)
        values = [(each.option.value, each.value, each.at) for each in self.given if each.option]
        values += [(operand, word, (index, 0)) for index, word in self.operands.items()]
        return [
            (index, offset + match.start("file"))
            for pattern, value, (index, offset) in values
            if (match := pattern.fullmatch(value)) and match.groupdict().get("file")
        ]


class Verb:
    """Making one raises ValueError if its rule is faulty."""

    def __init__(self, rule: VerbSettings, relay: RelaySettings) -> None:
        self.rule = rule
        choices = rule.verb if isinstance(rule.verb, str) else ",".join(rule.verb)
        self.choices = [[word.split("|") for word in each.split()] for each in choices.split(",")]
        if choices.strip() and not all(self.choices):
            raise ValueError("`verb` has an empty choice; remove the spare comma")
        if (
            not (choices.strip() or rule.shape or rule.needs or rule.options)
            and rule.operands == ".*"
        ):
            raise ValueError("it would fit every call; give it a `verb`")
        self._common = options.listed(relay.elsewhere) | options.listed(relay.options)
        self._before = self._common | options.listed(rule.before)
        self._after = self._common | options.listed(rule.options)
        self._needs = set(options.words_of(rule.needs))
        self._operands = options.pattern(rule.operands)
        self._any_operand = options.pattern(rule.any_operand)
        self._shape = options.pattern(rule.shape)

    def read(self, args: Sequence[str]) -> Reading | None:
        """None if the rule is not about this call. Options that it lacks are only noted."""
        if self.rule.shape:
            text = "".join(" " + word.replace(" ", "\xa0") for word in args)
            return (
                Reading(self.rule, operands=dict(enumerate(args)))
                if self._shape.fullmatch(text)
                else None
            )
        readings = (self._read(args, wanted) for wanted in self.choices)
        return next((each for each in readings if each and self._fits(each)), None)

    def _read(self, args: Sequence[str], wanted: list[list[str]]) -> Reading | None:
        reading, rest = Reading(self.rule), enumerate(args)
        for index, word in rest:
            left = len(wanted) - len(reading.verb)
            if word == "--":
                reading.operands.update(rest)
            elif word[:1] == "-" and word != "-":
                known = self._common if left > 1 else self._before if left else self._after
                reading.given += islice(options.take(index, word, rest, known), MAX_OPTIONS + 1)
                if len(reading.given) > MAX_OPTIONS:
                    return None
            elif not left:
                reading.operands[index] = word
            elif any(fnmatchcase(word, each) for each in wanted[-left]):
                reading.verb.append(word)
            else:
                return None
        return reading if len(reading.verb) == len(wanted) else None

    def _fits(self, reading: Reading) -> bool:
        needed = [each.value for each in reading.given if each.spelt in self._needs]
        operands = reading.operands.values()
        turned_off = "false" in needed and self.rule.does in STRICT
        return (
            (not self._needs or (bool(needed) and not turned_off))
            and all(map(self._operands.fullmatch, operands))
            and (not self.rule.any_operand or any(map(self._any_operand.fullmatch, operands)))
        )


class Relay:
    def __init__(self, settings: RelaySettings, *, built_in: bool) -> None:
        self.settings = settings
        self.program = settings.program
        self.built_in = built_in

    @cached_property
    def verbs(self) -> list[Verb]:
        return [Verb(rule, self.settings) for rule in self.settings.verbs]

    @cached_property
    def elsewhere(self) -> options.Options:
        return options.listed(self.settings.elsewhere)

    def read(self, args: Sequence[str]) -> Reading | None:
        """By the first rule that fits. One that would spare a card must list every option given.

        If none does, the one that came nearest says which option was not listed.
        """
        nearest = None
        for verb in self.verbs if len(args) <= MAX_ARGUMENTS else ():
            if reading := verb.read(args):
                if verb.rule.does == "unknown":
                    return nearest or reading
                if not reading.unlisted or verb.rule.does not in STRICT:
                    return reading
                if nearest is None or len(reading.unlisted) < len(nearest.unlisted):
                    nearest = reading
        return nearest

    def is_local(self, args: Sequence[str]) -> bool:
        """Whether the call needs no login, and so runs in its caller's sandbox, unjudged."""
        reading = self.read(args)
        return reading is not None and reading.rule.does == "local" and not reading.unlisted

    def files(self, args: Sequence[str]) -> list[tuple[int, int]]:
        """See `Reading.files`. `-` stands for the input."""
        reading = self.read(args)
        if reading and reading.unlisted and reading.rule.does in STRICT:
            others = (verb.read(args) for verb in self.verbs if verb.rule.does == "unknown")
            return sorted({at for each in (reading, *others) if each for at in each.files})
        return reading.files if reading else []

    def steered_by(self, variables: Iterable[str]) -> list[str]:
        """Those that would name another server, account or settings file, and a relay ignores."""
        globs = options.words_of(self.settings.elsewhere_variables)
        return [name for name in variables if any(fnmatchcase(name, each) for each in globs)]
