"""Expands braces, and variables whose value the command itself shows.

A value is a guess, since an assignment may not have run. So an expanded word stays marked as
dynamic: it can add a finding, but never proves that a command is harmless.
"""

import re
from collections.abc import Mapping

from approvals.shell.options import like
from approvals.shell.syntax import Stream, Word

MAX_ALTERNATIVES = 256  # Words made from one word. A longer brace expansion counts as unknown.
MAX_EXPANDED = 4096  # Characters in a word or a value that is still expanded.

_BRACES = re.compile(r"(?<!\$)\{([^{},]*+,[^{}]*+|[A-Za-z]\.\.[A-Za-z])\}")
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*+|[0-9@*])|\{(\w++|[@*])(?::?([-=?])([^{}]*+))?\})")
_ONE_SUBSTITUTION = re.compile(r"\$\(.*\)|`.*`", re.S)

Variables = Mapping[str, list[str]]


def expand(word: Word, variables: Variables, *, fields: bool = True) -> list[str]:
    """The words that `word` may become. A loop's variable gives one for each of its values."""
    if len(word) > MAX_EXPANDED:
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
    else:
        texts = [new for text in texts for new in _variables(text, variables, word)]
    if fields and (word.splits or word == "$@") and not (word.inner and texts == [word]):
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


def _variables(text: str, variables: Variables, word: Word) -> list[str]:
    results, end = [""], 0
    for match in _VARIABLE.finditer(text):
        name = match[1] or match[2]
        has_default = match[3] in ("-", "=") and not name.endswith("HOME")
        choices = variables.get(name) or [match[0], *([match[4]] if has_default else [])]
        for choice in choices:
            if isinstance(choice, Word) and choice.output.origins:
                word.output = Stream(None, word.output.origins | choice.output.origins)
        between, end = text[end : match.start()], match.end()
        results = [result + between + choice for result in results[:16] for choice in choices[:16]]
        if max(map(len, results)) > MAX_EXPANDED:
            return [text]
    return [result + text[end:] for result in results]
