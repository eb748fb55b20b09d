"""Lists of options, as relay rules write them, and a strict reading of a call against one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from core.config.relays import Texts

_ENTRY = re.compile(r"(?P<names>-[^=\[/]+(?:/-[^=\[/]+)*)(?:(?P<how>=|\[=\])(?P<value>.*))?")
_NAME = re.compile(r"-[^-]|--[\w*][\w*.-]*")


@dataclass(frozen=True)
class Option:
    name: str  # Its last spelling, which stands for all of them.
    how: str  # `=` takes a value, `[=]` only an attached one, and empty takes none.
    value: re.Pattern[str]


@dataclass(frozen=True)
class Given:
    spelt: str
    option: Option | None  # None if it is not listed.
    value: str = ""
    at: tuple[int, int] = (0, 0)  # Where the value begins: which argument, and how far into it.

    @property
    def listed(self) -> bool:
        """Whether the option is, and with this value."""
        return self.option is not None and bool(self.option.value.fullmatch(self.value))


Options = dict[str, Option]


def words_of(texts: Texts) -> list[str]:
    return (texts if isinstance(texts, str) else " ".join(texts)).split()


def pattern(text: str) -> re.Pattern[str]:
    """`FILE` in it stands for the name of a file that the program reads. Raises ValueError."""
    try:
        return re.compile(re.sub(r"\bFILE\b", "(?P<file>.+)", text), re.DOTALL)
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression ({error}); correct it") from error


def listed(texts: Texts) -> Options:
    """By each spelling. Raises ValueError."""
    found: Options = {}
    for text in words_of(texts):
        entry = _ENTRY.fullmatch(text)
        spellings = entry["names"].split("/") if entry else []
        if not entry or not all(map(_NAME.fullmatch, spellings)):
            raise ValueError(
                f"{text!r} is not an option; write `--all`, `-a/--all`, or `-n/--name=` for one "
                "that takes a value, with spaces between options"
            )
        how, value = entry["how"] or "", entry["value"]
        allowed = "|true|false" if not how else value or ".*"
        option = Option(spellings[-1], how, pattern(allowed))
        found.update(dict.fromkeys(spellings, option))
    return found


def take(index: int, word: str, rest: Iterator[tuple[int, str]], known: Options) -> Iterator[Given]:
    """The options in one argument, drawing a value from `rest`. An abbreviation is not listed."""

    def valued(spelt: str, option: Option | None, start: int, *, attached: bool) -> Given:
        if option and option.how == "=" and not attached:
            return Given(spelt, option, next(rest, (0, ""))[1], (index + 1, 0))
        return Given(spelt, option, word[start:], (index, start))

    if word.startswith("--"):
        name, equals, _ = word.partition("=")
        option = known.get(name) or _by_wildcard(name, known)
        yield valued(name, option, len(name) + 1, attached=bool(equals))
        return
    for after, letter in enumerate(word[1:], 2):
        option = known.get("-" + letter)
        if option and option.how:
            start = after + word.startswith("=", after)  # Go's programs read `-f=a` as `-f a`.
            yield valued("-" + letter, option, start, attached=after < len(word))
            return
        yield Given("-" + letter, option)


def _by_wildcard(name: str, known: Options) -> Option | None:
    return next((known[each] for each in known if "*" in each and fnmatchcase(name, each)), None)
