"""Expands braces, and variables whose value the command itself shows.

A value is a guess, since an assignment may not have run. So an expanded word stays marked as
dynamic: it can add a finding, but never proves that a command is harmless.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import NamedTuple

from approvals.classifier.shell.options import like
from approvals.classifier.shell.syntax import Stream, Word, is_dynamic

MAX_ALTERNATIVES = 256  # Words made from one word. A longer brace expansion counts as unknown.
MAX_EXPANDED = 4096  # Characters in a word or a value that is still expanded.
MAX_COMBINATIONS = 32  # Of several variables' values. Past it, each value is still tried once.

#: A value that is only a guess must not hide where these are.
HOMES = re.compile(r"(?:GATEHOUSE_|HERMES_|CODEX_|XDG_\w+_)?HOME")

_BRACES = re.compile(r"(?<!\$)\{([^{},]*+,[^{}]*+|[A-Za-z]\.\.[A-Za-z])\}")
_VARIABLE = re.compile(
    r"\$(?:([A-Za-z_]\w*+|[0-9@*])"
    r"|\{(\w{1,256}+|[@*])(?:\[([@*]|[0-9]{1,4})\])?(?::?([-=?+])([^{}]*+)|%?(%)/)?\})"
)
_ONE_SUBSTITUTION = re.compile(r"\$\(.*\)|`.*`", re.S)

Values = Mapping[str, list[str]]  # What each variable may hold. The arguments are the array `@`.
Picks = Mapping[str, int]  # Which of its values each variable has.


class _Use(NamedTuple):
    """One `$name` or `${name[index]:-other}`."""

    written: str
    name: str
    subscript: str
    operator: str
    other: str


def ways_to_pick(words: Iterable[str], values: Values) -> Iterator[Picks]:
    """A variable has one value at a time. Side by side, its values would shift the other words."""
    counts: dict[str, int] = {}
    for word in words:
        if is_dynamic(word) and len(word) <= MAX_EXPANDED:
            for use in map(_use, _VARIABLE.finditer(word)):
                counts[use.name] = max(counts.get(use.name, 1), _count(use, values))
    counts = {name: count for name, count in counts.items() if count > 1}
    if not counts:
        yield {}
    elif len(counts) < MAX_COMBINATIONS and math.prod(counts.values()) <= MAX_COMBINATIONS:
        for picks in product(*map(range, counts.values())):
            yield dict(zip(counts, picks, strict=True))
    else:
        yield from (dict.fromkeys(counts, pick) for pick in range(max(counts.values())))


def expand(word: str, values: Values, picks: Picks, *, fields: bool = True) -> list[str]:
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
    splits = fields and word.splits
    if word.output.text is not None and _ONE_SUBSTITUTION.fullmatch(word):
        texts = [word.output.text.rstrip("\n") or word]
    elif word.output.paths and _ONE_SUBSTITUTION.fullmatch(word):
        texts = list(word.output.paths)
    elif fields and (elements := _spread(word, values, picks)):
        return elements
    else:
        texts = [_filled(text, values, picks, word) for text in texts]
        splits = splits and not word.inner  # A substitution's own text is not split.
    if splits:
        texts = [field for text in texts for field in (text.split() if text != word else [text])]
    word.written = str(word) if len(texts) == 1 else ""
    return [like(word, text) for text in texts] or [word]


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


def _use(match: re.Match[str]) -> _Use:
    name, index = match[1] or match[2], match[3] or "0"
    if name in "@*":
        name, index = "@", name
    elif name.isascii() and name.isdigit() and int(name):
        name, index = "@", str(int(name) - 1)
    return _Use(match[0], name, index, match[4] or match[6] or "", match[5] or "")


def _known(use: _Use, values: Values) -> list[str]:
    return (use.operator != "+" and values.get(use.name)) or [use.written]


def _count(use: _Use, values: Values) -> int:
    """The `b` of `${a:-b}` is one more value, unless `a` is known to be set."""
    known = _known(use, values)
    if use.operator not in ("-", "=", "+") or HOMES.fullmatch(use.name):
        return len(known)
    latest = _element(known[0], use)
    return len(known) + (len(known) > 1 or latest in ("", use.written) or is_dynamic(latest))


def _element(value: str, use: _Use) -> str:
    if not isinstance(value, Word) or value.elements is None:
        return value
    if use.subscript in "@*":
        return like(value, " ".join(value.elements))
    return (
        value.elements[int(use.subscript)]
        if int(use.subscript) < len(value.elements)
        else use.written
    )


def _picked(use: _Use, values: Values, picks: Picks) -> str:
    known = _known(use, values)
    at = picks.get(use.name, 0) % _count(use, values)
    if at == len(known):
        return re.sub("[\"']", "", use.other)
    value = _element(known[at], use)
    if use.operator == "%":
        return like(value, value.removesuffix("/"))
    return value if value or not use.operator else use.written


def _spread(word: Word, values: Values, picks: Picks) -> list[str]:
    """The elements, if the word is a whole array that is known."""
    match = _VARIABLE.fullmatch(word)
    if not match or (use := _use(match)).subscript != "@" or word.splits:
        return []
    array = _picked(use, values, picks)
    elements = array.elements if isinstance(array, Word) else None
    for element in elements or ():
        _inherit(word, element)
    word.written = ""
    return [like(word, element) for element in elements or ()]


def _inherit(word: Word, value: str) -> None:
    if isinstance(value, Word) and value.output.origins:
        word.output = Stream(None, word.output.origins | value.output.origins)


def _filled(text: str, values: Values, picks: Picks, word: Word) -> str:
    result, end = "", 0
    for match in _VARIABLE.finditer(text):
        use = _use(match)
        value = _picked(use, values, picks)
        _inherit(word, value)
        printed = is_dynamic(value) and _ONE_SUBSTITUTION.fullmatch(value)
        if printed and word.splits and " " in value:
            value = use.written  # Its output is split, not its text: `$(ls -r)` holds no `-r`.
        elif not value and text.startswith("/", match.end()) and _known(use, values)[1:2]:
            value = use.written  # `d=` until the folder is made does not make `$d/*` the root.
        result, end = result + text[end : match.start()] + value, match.end()
        if len(result) > MAX_EXPANDED:
            return text
    return result + text[end:]
