"""Expands braces, and variables whose value the command itself shows.

A value is a guess, since an assignment may not have run. So an expanded word stays marked as
dynamic: it can add a finding, but never proves that a command is harmless.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from approvals.shell.options import like
from approvals.shell.syntax import Stream, Word, is_dynamic

MAX_ALTERNATIVES = 256  # Words made from one word. A longer brace expansion counts as unknown.
MAX_EXPANDED = 4096  # Characters in a word or a value that is still expanded.
MAX_COMBINATIONS = 32  # Of several variables' values. Past it, each value is still tried once.

_BRACES = re.compile(r"(?<!\$)\{([^{},]*+,[^{}]*+|[A-Za-z]\.\.[A-Za-z])\}")
_VARIABLE = re.compile(
    r"\$(?:([A-Za-z_]\w*+|[0-9@*])|\{(\w++|[@*])(?:\[[@*]\])?(?::?([-=?])([^{}]*+))?\})"
)
_ONE_SUBSTITUTION = re.compile(r"\$\(.*\)|`.*`", re.S)

Variables = Mapping[str, list[str]]
Picks = Mapping[str, int]  # Which of its possible values each variable has.


def ways_to_pick(words: Iterable[str], variables: Variables) -> Iterator[Picks]:
    """A variable has one value at a time. Side by side, its values would shift the other words."""
    counts: dict[str, int] = {}
    for word in words:
        if is_dynamic(word) and len(word) <= MAX_EXPANDED:
            for match in _VARIABLE.finditer(word):
                name = match[1] or match[2]
                counts[name] = max(counts.get(name, 1), _count(match, variables))
    counts = {name: count for name, count in counts.items() if count > 1}
    if not counts:
        yield {}
    elif len(counts) < MAX_COMBINATIONS and math.prod(counts.values()) <= MAX_COMBINATIONS:
        for picks in product(*map(range, counts.values())):
            yield dict(zip(counts, picks, strict=True))
    else:
        yield from (dict.fromkeys(counts, pick) for pick in range(max(counts.values())))


def expand(word: str, variables: Variables, picks: Picks, *, fields: bool = True) -> list[str]:
    """The words that `word` becomes."""
    if not isinstance(word, Word) or len(word) > MAX_EXPANDED:
        return [word]
    texts = _braces(word) if word.pattern and "{" in word else [word]
    if len(texts) > MAX_ALTERNATIVES:
        texts = texts[:MAX_ALTERNATIVES]
        word = Word(word)
        word.dynamic = word.pattern = True
    elif not word.dynamic:
        return [like(word, text) for text in texts]
    if word.output.text is not None and _ONE_SUBSTITUTION.fullmatch(word):
        texts = [word.output.text.rstrip("\n") or word]
    elif word.output.paths and _ONE_SUBSTITUTION.fullmatch(word):
        texts = list(word.output.paths)
    elif fields and _spreads_array(word) and (match := _VARIABLE.fullmatch(word)):
        return [like(word, each) for each in _elements(_picked(match, variables, picks))] or [word]
    else:
        texts = [_filled(text, variables, picks, word) for text in texts]
    if fields and (word.splits or word == "$@") and not (word.inner and texts == [word]):
        texts = [field for text in texts for field in (text.split() if text != word else [text])]
    word.written = str(word) if len(texts) == 1 else ""
    return [like(word, text) for text in texts] or [word]


def as_unknown(word: str) -> list[str]:
    """The words that `word` becomes if no value is guessed."""
    return [word] if is_dynamic(word) else expand(word, {}, {})


def _braces(word: str) -> list[str]:
    done: list[str] = []
    waiting = [word]
    while waiting and len(done) + len(waiting) <= MAX_ALTERNATIVES:
        text = waiting.pop()
        match = _BRACES.search(text)
        if not match:
            done.append(text)
            continue
        choices = match[1].split(",")
        if len(choices) == 1:
            low, high = sorted((ord(match[1][0]), ord(match[1][-1])))
            choices = [chr(code) for code in range(low, high + 1)]
        waiting += [text[: match.start()] + c + text[match.end() :] for c in reversed(choices)]
    return done + waiting


def _values(match: re.Match[str], variables: Variables) -> list[str]:
    return variables.get(match[1] or match[2]) or [match[0]]


def _count(match: re.Match[str], variables: Variables) -> int:
    """The default in `${a:-b}` is one more value."""
    has_default = match[3] in ("-", "=") and not match[2].endswith("HOME")
    return len(_values(match, variables)) + has_default


def _picked(match: re.Match[str], variables: Variables, picks: Picks) -> str:
    values = _values(match, variables)
    at = picks.get(match[1] or match[2], 0) % _count(match, variables)
    return values[at] if at < len(values) else match[4]


def _spreads_array(word: Word) -> bool:
    return word.endswith("[@]}") or (word.splits and word.endswith("[*]}"))


def _elements(value: str) -> Sequence[str]:
    return value.elements if isinstance(value, Word) and value.elements is not None else [value]


def _filled(text: str, variables: Variables, picks: Picks, word: Word) -> str:
    result, end = "", 0
    for match in _VARIABLE.finditer(text):
        value = _picked(match, variables, picks)
        if isinstance(value, Word) and value.output.origins:
            word.output = Stream(None, word.output.origins | value.output.origins)
        printed = is_dynamic(value) and _ONE_SUBSTITUTION.fullmatch(value)
        if printed and word.splits and " " in value:
            value = match[0]  # Its output is split, not its text: `$(ls -r)` holds no `-r`.
        result, end = result + text[end : match.start()] + value, match.end()
        if len(result) > MAX_EXPANDED:
            return text
    return result + text[end:]
