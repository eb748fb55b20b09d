"""Whether a command's first word says which program it starts."""

import re

from approvals.classifier.shell.syntax import Word

_PRINTS_FOLDER = (
    r"pwd(?: -[LP])?|npm (?:bin|root)(?: -g)?|yarn bin|go env GO(?:PATH|BIN|ROOT)"
    r"|git rev-parse --show-toplevel|brew --prefix(?: [\w@.-]+)?|poetry env info (?:-p|--path)"
)
# `$VENV/bin/python` says which program it is, if not where.
_UNDER_VARIABLE = re.compile(r"(?:\$\w+|\$\{\w+\})/[\w./+-]+")
_UNDER_FOLDER = re.compile(rf"(?:\$\((?:{_PRINTS_FOLDER})\)|`(?:{_PRINTS_FOLDER})`)/[\w./+-]+")
_LOOKUP = r"(?:which|command -v|type -[pP]) \w[\w.+-]*"
_LOOKED_UP = re.compile(rf"\$\({_LOOKUP}\)|`{_LOOKUP}`")


def is_unknown(word: str) -> bool:
    if not isinstance(word, Word):
        return "{}" in word
    if not word.dynamic:
        return word != "[" and bool(re.search(r"[*?\[(]|\{\}", word))
    return not (
        (not word.splits and re.search(r"/[\w.+-]+$", word.written))
        or _UNDER_VARIABLE.fullmatch(word.written)
        or _is_printed(word, _UNDER_FOLDER)
        or _is_printed(word, _LOOKED_UP)
    )


def may_vanish(word: str) -> bool:
    """`$(which a) b` runs `b` where there is no `a`."""
    return isinstance(word, Word) and word.splits and _is_printed(word, _LOOKED_UP)


def _is_printed(word: Word, shape: re.Pattern[str]) -> bool:
    return bool(shape.fullmatch(word.written)) and "redefined" not in word.output.origins
