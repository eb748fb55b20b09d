"""Unknown words that may stand for options or for nothing, as in `git $OPTIONS reset --hard`."""

import re
from collections.abc import Sequence

from approvals.shell.calls import Call, names
from approvals.shell.files import KNOWN_PROGRAMS, TAKES_NO_FILES
from approvals.shell.launchers import PREFIXES
from approvals.shell.syntax import Word

_LEADING = 3  # Operands among which a subcommand, a host or a mode is looked for.
_ONLY_EXPANSION = re.compile(r"(?:\$\w++)++|\$[@*]|\$[{(].*[})]|`.*`", re.S)
_LAUNCHERS = PREFIXES | {"ssh"}
#: Their operands are files or text, and without one the others would change roles: `mv $a ~`.
_TAKE_DATA = (
    (KNOWN_PROGRAMS | TAKES_NO_FILES)
    - _LAUNCHERS
    - names("git docker podman npm pnpm yarn cargo chmod chown perl ruby")
)


def without_bundle(call: Call) -> Sequence[str]:
    """The call's words less the first run of such words; empty if that would show nothing new."""
    if call.words and _is_bundle(call.words[0]):
        return _without(call.words, call.words[0])
    if call.program in _TAKE_DATA:
        return ()
    # Quoted, it is one word: in these places a script, a host or a duration.
    single_option = call.code is None and call.program not in _LAUNCHERS
    for at, word in enumerate(call.operands[:_LEADING]):
        if _is_bundle(word) or (single_option and at == 0 and _is_unknown(word)):
            following = call.args if call.code else call.operands[at:]
            hides = call.program == "sh" or not all(map(_is_unknown, following))
            return _without(call.words, word) if hides else ()
    return ()


def may_be_operand(call: Call) -> bool:
    """Whether the word left out may as well be a host, a duration or a container."""
    return call.program in _LAUNCHERS or not _is_unknown(call.verb)


def _is_unknown(word: str) -> bool:
    return isinstance(word, Word) and word.dynamic and bool(_ONLY_EXPANSION.fullmatch(word))


def _is_bundle(word: str) -> bool:
    return _is_unknown(word) and isinstance(word, Word) and (word.splits or "@" in word)


def _without(words: Sequence[str], first: str) -> Sequence[str]:
    start = next(at for at, word in enumerate(words) if word is first)
    end = next((at for at in range(start + 1, len(words)) if not _is_bundle(words[at])), len(words))
    return [*words[:start], *words[end:]]
