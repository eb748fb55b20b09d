"""The task that a finding belongs to, which is how far a yes for the Session reaches.

A scope that starts with a slash is a folder, and covers what lies under it. Any other is words,
and covers only the same words.
"""

import hashlib
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from msgspec import structs

from approvals.actions import Action, Finding, Kind
from approvals.classifier.rules.execution import spans_parts
from approvals.classifier.shell.calls import Call, names
from approvals.classifier.shell.files import CHANGES
from approvals.classifier.shell.syntax import is_dynamic
from approvals.classifier.shell.walk import Step

MAX_FOLDERS = 20
#: What these do is settled by the rule and the paths, whatever their other options.
_ACTS_ON_PATHS = names("rm shred truncate")
#: These add no argument of their own to the program that they start.
_PASSES_ON = names("bundle mise nice npx pipenv pnpm poetry time timeout uv")
_DIGEST = re.compile(r" \[[0-9a-f]{32}\]")


def scoped(finding: Finding, call: Call, step: Step) -> Finding:
    """With the scopes that its own call shows. Otherwise it is the whole command's."""
    if call.context.remote or spans_parts(finding.rule):
        return finding
    directories = call.context.directories
    if not all(map(_is_certain, directories)):
        return finding
    if call.code and not finding.destructive:  # Inline code, which is never the same twice.
        return structs.replace(finding, scopes=directories)
    changed = [use for use in call.accesses if use.how in CHANGES]
    fed = not {"xargs", "parallel", "find", "fd"}.isdisjoint(call.context.launchers)
    if call.program in _ACTS_ON_PATHS and 0 < len(changed) <= MAX_FOLDERS and not fed:
        if all(_is_certain(use.path) and not is_dynamic(use.word) for use in changed):
            return structs.replace(finding, scopes=tuple(dict.fromkeys(u.path for u in changed)))
    elif step.plain and _stands_alone(call):
        return structs.replace(finding, scopes=(_exact("step", *directories, *step.words),))
    return finding


def _stands_alone(call: Call) -> bool:
    """Whether no other part of the command gives it input or arguments."""
    context = call.context
    inside = context.function or not _PASSES_ON.issuperset(context.launchers)
    return not inside and call.stdin.text == "" and not call.known_files


def needed(findings: Iterable[Finding], action: Action) -> list[tuple[str, str]]:
    """Each rule with each of its scopes. An empty scope is the whole rule."""
    rest = ""
    if action.kind is Kind.COMMAND:
        rest = _exact("command", action.directory, action.text.strip(" \t\n"))
    pairs = ((each.rule, scope) for each in findings for scope in each.scopes or [rest])
    return list(dict.fromkeys(pairs))


def covers(given: str, wanted: str) -> bool:
    """Release 0.1.0 stored no scope, so its grants still cover their whole rule."""
    if not (given.startswith("/") and wanted.startswith("/")):
        return given in ("", wanted)
    above, below = given.rstrip("/").split("/"), wanted.split("/")
    return len(above) <= len(below) and all(map(_names, above, below))


def in_words(scope: str, directory: str = "") -> str:
    """For a card, which shows the command and its directory already."""
    if not scope.startswith("/"):
        return _DIGEST.sub("", scope)
    if scope == directory:
        return "under this folder"
    return f"under {scope.removeprefix(directory + '/') if directory else scope}"


def _names(pattern: str, name: str) -> bool:
    """As the shell would match, so `*` leaves `.git` alone. A wider pattern is never covered."""
    if re.search(r"[*?]", name) or name.startswith(".") != pattern.startswith("."):
        return pattern == name
    return fnmatchcase(name, pattern)


def _is_certain(path: str) -> bool:
    return path.startswith("/") and not re.search(r"[$`\[(]|\{\}", path)


def _exact(what: str, *words: str) -> str:
    return f"in this exact {what} {digest(*words)}"


def digest(*words: str) -> str:
    """Tells two scopes apart where their words do not. `in_words` leaves it out."""
    text = "\0".join(words).encode(errors="backslashreplace")
    return f"[{hashlib.sha256(text).hexdigest()[:32]}]"
