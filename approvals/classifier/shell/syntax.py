"""The tree that the parser builds, and its limits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from msgspec import Struct

MAX_LENGTH = 256 * 1024  # Characters in one command.
MAX_DEPTH = 40  # Groups, substitutions, launchers and payloads inside one another.
MAX_PROGRAMS = 10_000  # Programs started by one command.
MAX_READ = 4 * MAX_LENGTH  # Characters read in all, with payloads and expansions.


class Malformed(Exception):
    """Bash would reject the text, perhaps after running the commands in `before`."""

    before: Sequence["Node"] = ()


class TooComplex(Exception):
    """A limit on size or nesting was passed."""


class Stream(Struct, frozen=True):
    """What is known of the bytes in a pipe, a substitution or a file."""

    text: str | None = None
    origins: frozenset[str] = frozenset()  # What they passed through: see `streams`.
    paths: tuple[str, ...] = ()  # The files that they name, as from `find`.


NOTHING = Stream("")


class Word(str):
    """A word that the shell expands: its text without quotes, with expansions as written.

    A word that stands only for itself is a plain `str`.
    """

    dynamic = False  # Holds a variable or a substitution.
    splits = False  # Holds one outside quotes, so it may become several words.
    pattern = False  # Holds a wildcard or a brace outside quotes.
    written = ""  # What it was expanded from, if it is the only result.
    elements: Sequence[str] | None = None  # Of an array that it assigns.
    inner: Sequence["Node"] = ()  # What its substitutions run.
    sinks: Sequence["Node"] = ()  # What its `>(...)` run.
    output = Stream()  # What its substitutions print, once they have been walked.


def is_dynamic(word: str) -> bool:
    return isinstance(word, Word) and word.dynamic


@dataclass(slots=True)
class Redirect:
    operator: str
    target: str  # For a heredoc, its body.

    @property
    def is_text(self) -> bool:
        return self.operator.startswith("<<")

    @property
    def is_file(self) -> bool:
        duplicates = self.operator[-1] == "&" and self.target.rstrip("-") in _DESCRIPTORS
        return not (duplicates or self.is_text)


_DESCRIPTORS = {"", *map(str, range(256))}


@dataclass(slots=True)
class Command:
    text: str
    assignments: list[str]
    words: list[str]
    redirects: list[Redirect]


@dataclass(slots=True)
class Pipeline:
    stages: list["Node"]


@dataclass(slots=True)
class Group:
    """Any compound command. What decides whether its body runs is not kept."""

    body: list["Node"]
    words: list[str] = field(default_factory=list)  # Expanded but not run: a `for` list, a test.
    redirects: list[Redirect] = field(default_factory=list)
    text: str = ""  # Its redirections, as written.
    subshell: bool = False
    background: bool = False
    branches: bool = False  # Any member may be the last to run.
    chain: bool = False  # Joined by `&&` and `||`, so the first member always runs.
    function: str = ""
    variable: str = ""  # Takes each of `words` in turn.


@dataclass(slots=True)
class Deferred:
    """Text that bash parses only when it gets there: backticks, and a heredoc's body."""

    text: str
    is_template: bool = False  # Not commands, but text that may hold substitutions.


@dataclass(slots=True)
class Unclear:
    """Text that bash may accept, but that has more than one reading."""

    text: str


Node: TypeAlias = Command | Pipeline | Group | Deferred | Unclear
