"""The globs of `approvals.deny` and `approvals.ask`, which see through quoting and launchers."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from fnmatch import translate
from functools import lru_cache

from approvals.classifier.report import Report

_QUOTING = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\\n|\\(.)|([ \t]+)""", re.DOTALL)


class Globs:
    def __init__(self, patterns: Iterable[str]) -> None:
        # A pattern may quote an argument, as a command does; the words of a part have no quotes.
        self._patterns = [
            (pattern, re.compile(translate(spelling), re.IGNORECASE))
            for pattern in patterns
            for spelling in {pattern.strip(), _unquoted(pattern)}
            if spelling
        ]

    def match(self, text: str, report: Report | None) -> tuple[str, str]:
        """The first pattern that matches and the text that it matched, or two empty strings."""
        if self._patterns:
            candidates = dict.fromkeys(_candidates(text, report))
            for pattern, compiled in self._patterns:
                for candidate in candidates:
                    if compiled.match(candidate):
                        return pattern, candidate
        return "", ""


@lru_cache(maxsize=8)
def prepared(patterns: tuple[str, ...]) -> Globs:
    return Globs(patterns)


def _candidates(text: str, report: Report | None) -> Iterator[str]:
    yield text.strip()
    if report is None:
        return
    yield _unquoted(text)
    for part in report.parts:
        yield part.text
        if not part.plain:
            yield _unquoted(part.text)
        for form in filter(None, part.forms):
            yield " ".join(form)
            if "/" in form[0]:
                yield " ".join((form[0].rpartition("/")[2], *form[1:]))


def _unquoted(text: str) -> str:
    """Without quotes, escapes or compatibility characters, and with one space between words."""
    plain = _QUOTING.sub(lambda m: " " if m[4] else m[1] or m[2] or m[3] or "", text)
    return unicodedata.normalize("NFKC", plain).strip()
