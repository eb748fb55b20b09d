"""What the hand-written entries of `command_allowlist` cover."""

import re
from collections.abc import Iterable
from fnmatch import translate
from functools import lru_cache

from approvals.actions import TIRITH, Finding
from approvals.classifier.report import Part, Report
from approvals.classifier.rules import SAME_RULE
from approvals.standing.allowlist_aliases import OLD_NAMES

MAX_HOST_PARTS = 200
PROGRAM = re.compile(r"[\w./+-]+")

_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin")
_OPERATOR = re.compile(r"[\n;&|<>`]|\$\(")
_ONLY_JOINS = re.compile(r"(?:[\s;&|(){}!]|\b(?:if|then|elif|else|fi)\b)*+")
# These rules say that a program is inline, and nothing of what it does.
_INLINE_SCRIPT = "script execution via "


class Allowlist:
    """Each method returns the entries that give the cover, or nothing."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._exact = {entry.strip(): entry for entry in entries if entry.strip()}
        self._keys = {
            SAME_RULE.get(key, key): entry
            for text, entry in self._exact.items()
            for key in OLD_NAMES.get(text, (text,))
            if not key.startswith(TIRITH)
        }
        self._globs = [
            (entry, re.compile(translate(text)))
            for text, entry in self._exact.items()
            if set(text) & set("*?[")
        ]

    def exact(self, text: str) -> tuple[str, ...]:
        entry = self._exact.get(text.strip(" \t\n"))
        return (entry,) if entry else ()

    def rule(self, finding: Finding) -> tuple[str, ...]:
        entry = self._keys.get(SAME_RULE.get(finding.rule, finding.rule))
        return (entry,) if entry else ()

    def part(self, part: Part) -> tuple[str, ...]:
        """By exact text, glob or program name."""
        if found := self.exact(part.text):
            return found
        if not part.forms or not all(part.forms):
            return ()
        if not part.plain and _OPERATOR.search(part.text):
            return ()
        words = part.forms[0]
        spellings = [part.text]
        if part.plain and PROGRAM.fullmatch(words[0]):
            spellings.append(" ".join(words))
            if found := self.exact(spellings[1]):
                return found
        for entry, glob in self._globs:
            if any(map(glob.match, spellings)):
                return (entry,)
        if _sets_variables(part):
            return ()
        # A launcher's name does not cover what it launches.
        return _each(self._program(form[0]) for form in part.forms)

    def host(self, report: Report) -> tuple[str, ...]:
        """For every part, flagged or not, with nothing between them that acts by itself."""
        if len(report.parts) > MAX_HOST_PARTS:
            return ()
        found = _each(self.part(each) or self._host_by_rule(each, report) for each in report.parts)
        rest = report.command
        for text in sorted({part.text for part in report.parts}, key=len, reverse=True):
            rest = rest.replace(text, " ")
        return found if _ONLY_JOINS.fullmatch(rest) else ()

    def _host_by_rule(self, part: Part, report: Report) -> tuple[str, ...]:
        inline = any(each.rule.startswith(_INLINE_SCRIPT) for each in part.findings)
        if inline or report.runs_workspace_code or not part.plain or _sets_variables(part):
            return ()
        if any("/" in _system_name(form[0]) for form in part.forms if form):
            return ()
        return _each(map(self.rule, part.findings))

    def _program(self, word: str) -> tuple[str, ...]:
        if not PROGRAM.fullmatch(word):
            return ()
        return self.exact(word) or self.exact(_system_name(word))


@lru_cache(maxsize=4)
def prepared(entries: tuple[str, ...]) -> Allowlist:
    return Allowlist(entries)


def _each(covers: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    """All the entries, provided that none of the covers is empty."""
    found: dict[str, None] = {}
    for cover in covers:
        if not cover:
            return ()
        found.update(dict.fromkeys(cover))
    return tuple(found)


def _system_name(program: str) -> str:
    folder, _, name = program.rpartition("/")
    return name if folder in _SYSTEM_FOLDERS else program


def _sets_variables(part: Part) -> bool:
    """`LD_PRELOAD=x ls` and `sudo LD_PRELOAD=x ls` run more than `ls`."""
    assigns = bool(re.match(r"\w+(\[|\+?=)", part.text))
    return not part.forms or assigns or part.launcher_sets_variables
