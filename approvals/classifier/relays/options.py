"""Lists of options, as relay rules write them, and a strict reading of a call against one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from core.config.relays import Texts

FILE = "FILE"  # In place of a pattern: the value names a file that the program reads.
_ENTRY = re.compile(r"(?P<names>-[^=\[/]+(?:/-[^=\[/]+)*)(?:(?P<how>=|\[=\])(?P<value>.*))?")
_NAME = re.compile(r"-[^-]|--[\w*][\w*.-]*")


@dataclass(frozen=True)
class Option:
    name: str  # Its last spelling, which stands for all of them.
    how: str  # `=` takes a value, `[=]` only an attached one, and empty takes none.
    value: re.Pattern[str]
    names_file: bool


@dataclass(frozen=True)
class Given:
    spelt: str
    option: Option | None  # None if it is not listed.
    value: str = ""

    @property
    def listed(self) -> bool:
        """Whether the option is, and with this value."""
        return self.option is not None and bool(self.option.value.fullmatch(self.value))


Options = dict[str, Option]


def words_of(texts: Texts) -> list[str]:
    return (texts if isinstance(texts, str) else " ".join(texts)).split()


def pattern(text: str) -> re.Pattern[str]:
    """Raises ValueError."""
    try:
        return re.compile(text, re.DOTALL)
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
        allowed = "|true|false" if not how else ".*" if value in ("", FILE) else value
        option = Option(spellings[-1], how, pattern(allowed), value == FILE)
        found.update(dict.fromkeys(spellings, option))
    return found


def take(word: str, rest: Iterator[str], known: Options) -> Iterator[Given]:
    """The options in one word, drawing a value from `rest`. An abbreviation is not listed."""
    if word.startswith("--"):
        name, equals, value = word.partition("=")
        option = known.get(name) or _by_wildcard(name, known)
        if option and option.how == "=" and not equals:
            value = next(rest, "")
        yield Given(name, option, value)
        return
    for after, letter in enumerate(word[1:], 2):
        option = known.get("-" + letter)
        if option and option.how:
            detached = after == len(word) and option.how == "="
            yield Given("-" + letter, option, next(rest, "") if detached else word[after:])
            return
        yield Given("-" + letter, option)


def _by_wildcard(name: str, known: Options) -> Option | None:
    return next((known[each] for each in known if "*" in each and fnmatchcase(name, each)), None)
