"""Variables whose value is certain, as `$PY` is after `PY=.venv/bin/python`."""

import re
from collections import Counter
from collections.abc import Sequence

from approvals.shell.calls import Call, names
from approvals.shell.outline import ASSIGNMENT, DECLARATIONS
from approvals.shell.syntax import Command, Word

_LITERAL = re.compile(r"([A-Za-z]\w*+)=([\w./+-]++)")
_SET_BY_BASH = re.compile(r"BASH\w*|COPROC|DIRSTACK|FUNCNAME|MAPFILE|(?:OLD)?PWD|OPTARG|REPLY")
_USE = re.compile(r"\$(\w++)|\$\{(\w++)\}")
_SETTERS = DECLARATIONS | names("alias eval getopts let mapfile read readarray source trap unset")


class Constants:
    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._uses: list[tuple[str, Word]] = []

    def note_assignments(self, command: Command) -> None:
        """Of a command that is sure to run, in the outermost shell."""
        for word in () if command.words or command.redirects else command.assignments:
            literal = type(word) is str and _LITERAL.fullmatch(word)
            if literal and not _SET_BY_BASH.fullmatch(literal[1]):
                self._values[literal[1]] = literal[2]

    def note_uses(self, words: Sequence[str]) -> None:
        """Of words that the outermost shell has expanded."""
        for word in words if self._values else ():
            use = isinstance(word, Word) and _USE.fullmatch(word.written)
            if use and isinstance(word, Word) and self._values.get(use[1] or use[2]) == word:
                self._uses.append((use[1] or use[2], word))

    def settle(self, text: str, calls: Sequence[Call]) -> None:
        """Only at the end, since a loop or a function can put a later change first."""
        if not self._uses or any(map(_may_set_anything, calls)):
            return
        text = text.replace("\\\n", "")
        mentions = Counter(re.findall(r"\w+", _USE.sub(" ", text)))
        exported = (word for call in calls if call.program == "export" for word in call.args)
        mentions.update(re.split(r"\W", word)[0] for word in exported)  # Quotes are gone here.
        # After a failed expansion bash drops the rest of that line, and goes on with the next.
        reached = set(re.findall(r"(?m)^[ \t]*+(\w++)=", text))
        reached.update(re.findall(r"\w+", _USE.sub(" ", text.rstrip().rpartition("\n")[2])))
        if not ("IFS" in mentions or "coproc" in mentions or "${!" in text):
            for name, word in self._uses:
                word.certain = mentions[name] == 1 and name in reached


def _may_set_anything(call: Call) -> bool:
    if call.program == "printf":
        return any(isinstance(word, Word) or word[:2] == "-v" for word in call.args[:1])
    if call.program == "export":
        return not all(map(ASSIGNMENT.match, call.args))
    return call.program in _SETTERS
