"""Unknown words that may stand for options or for nothing, as in `git $OPTIONS reset --hard`."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from approvals.classifier.shell.calls import Call, names
from approvals.classifier.shell.files import KNOWN_PROGRAMS, TAKES_NO_FILES
from approvals.classifier.shell.launchers import PREFIXES
from approvals.classifier.shell.syntax import Word

_LEADING = 3  # Operands among which a subcommand, a host or a mode is looked for.
_ONLY_EXPANSION = re.compile(r"(?:\$\w++)++|\$[@*]|\$[{(].*[})]|`.*`", re.S)
_SAYS_OPTIONS = re.compile(
    r"\$\{?\w*?(?:opt|option|arg|flag|param|extra)(?:s|\b)|\$\{\w+(?:\[|:?\+)", re.I
)
_SAYS_LAUNCHER = re.compile(r"\$\{?\w*?(?:sudo|doas|dry|prefix|wrap|nice|time)", re.I)
_LAUNCHERS = PREFIXES | {"ssh"}
#: Their operands are files or text, and without one the others would change roles: `mv $a ~`.
_TAKE_DATA = (
    (KNOWN_PROGRAMS | TAKES_NO_FILES)
    - _LAUNCHERS
    - names("git docker podman npm pnpm yarn cargo chmod chown perl ruby")
)


def without_bundle(call: Call) -> Sequence[str]:
    """The call's words less such words; empty if that would show nothing new."""
    if Word not in map(type, call.words):
        return ()
    dropped = {id(word) for word in _bundles(call)}
    return [word for word in call.words if id(word) not in dropped] if dropped else ()


def _bundles(call: Call) -> Iterable[str]:
    if call.words and _is_unknown(call.words[0]):  # In `$GIT rm a` it is the program.
        return takewhile(_may_come_first, call.words)
    if call.program in _TAKE_DATA or not (call.code or call.operands[1:]):
        return ()
    if not call.code and call.program not in _LAUNCHERS:
        before_subcommand = call.operands[call.verb == "compose" :]
        if before_subcommand and _is_unknown(before_subcommand[0]):
            return takewhile(_is_unknown, before_subcommand)
    # Elsewhere it is likelier a host, a container, a duration or a script: its name decides.
    if any(map(_says_options, call.operands[:_LEADING])):
        return filter(_says_options, call.operands)
    return ()


def _is_unknown(word: str) -> bool:
    return isinstance(word, Word) and word.dynamic and bool(_ONLY_EXPANSION.fullmatch(word))


def _is_bundle(word: str) -> bool:
    return _is_unknown(word) and isinstance(word, Word) and (word.splits or "@" in word)


def _may_come_first(word: str) -> bool:
    return _says_options(word) or (_is_bundle(word) and bool(_SAYS_LAUNCHER.match(word[:80])))


def _says_options(word: str) -> bool:
    return _is_bundle(word) and bool(_SAYS_OPTIONS.match(word[:80]))
