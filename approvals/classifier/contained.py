"""Which of a command's findings are inline code or deletes, and what those deletes name.

This reads only the text. Whether those paths are scratch is a question for the disk.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import structs

from approvals.actions import Finding
from approvals.classifier.report import Contained
from approvals.classifier.shell.calls import Access, Call, names
from approvals.classifier.shell.find import read_find
from approvals.classifier.shell.syntax import Word, is_dynamic
from approvals.classifier.zones import Zones

#: Stands in a path for any folders in which `find` may come upon the name that follows.
FOUND = "{}"
REBUILT_NAMES = names("node_modules __pycache__")
#: These tools leave a `CACHEDIR.TAG`. In a search, the name is all that there is to go by.
CACHE_NAMES = names(".pytest_cache .mypy_cache .ruff_cache")
COMPILED = (".pyc", ".pyo")
#: A tool's output by its name alone. Checkpoints keep these, so a wrong guess can be undone.
_OUTPUT = re.compile(
    r"_build|htmlcov|.+\.egg-info|\.(?:coverage|eggs|tox|nox|next|nuxt|svelte-kit|turbo"
    r"|parcel-cache|nyc_output|docusaurus)"
)

_INLINE = frozenset(
    {
        "shell command via -c/-lc flag",
        "script execution via -e/-c flag",
        "script execution via heredoc",
        "shell execution via heredoc",
    }
)
_DELETES = frozenset(
    {"recursive delete", "find -delete", "find -exec/-execdir rm", "xargs with rm"}
)
_TMPDIR = re.compile(r"\$TMPDIR\b|\$\{TMPDIR(?::?-/tmp)?\}")
_ONE_VARIABLE = re.compile(r"\$\w+|\$\{\w+\}")
_MKTEMP = re.compile(r"\$\(mktemp(?: -[dq]+| --directory)*(?: -t [\w.-]+| /tmp/[\w.-]+)?\)")
_FIND_ACTIONS = names("-delete -exec -execdir -ok -okdir -print0")
_FIND_TESTS = names("-name -type -maxdepth -mindepth -prune -o ( )")
_FEEDS_RM = re.compile(r"-print0 *\| *xargs(?: -[0r]+)+ rm ")
_FIND_WIDENS = names("! -not , -or -L -H -follow -files0-from")


def contained(
    command: str, flagged: Sequence[tuple[Call, Sequence[Finding]]], zones: Zones
) -> Contained:
    """`flagged` holds every call with its findings."""
    inline, deletes, others = set[Finding](), set[Finding](), set[Finding]()
    deleting = []
    for call, findings in flagged:
        for finding in findings:
            if finding.rule in _INLINE and call.code and not call.context.remote:
                inline.add(finding)
            elif _is_delete(finding, call) and not call.context.remote:
                deletes.add(finding)
                deleting.append(call)
            else:
                others.add(finding)
    calls = [call for call, _ in flagged]
    paths = _deleted_paths(command, deleting, calls, zones) if deleting else None
    return Contained(frozenset((inline | deletes if paths else inline) - others), paths or ())


def _deleted_paths(
    command: str, deleting: Sequence[Call], calls: Sequence[Call], zones: Zones
) -> tuple[str, ...] | None:
    if "TMPDIR" in _TMPDIR.sub("", command) or not all(map(_searches_plainly, calls)):
        return None
    # A `cd` may fail, and unless `&&` then ends the line, the delete happens where it was.
    stops = not re.search(r"[;\n]|\|\||(?<![&>])&(?![&>])|\btrap\b", command)
    visited = {directory for call in calls for directory in call.context.directories}
    paths: list[str | None] = []
    for call in deleting:
        if not {"parallel", "fd"}.isdisjoint(call.context.launchers):
            return None
        if "xargs" in call.context.launchers and not _is_fed_by_find(command, calls):
            return None
        hows = ("mention",) if call.program == "rimraf" else ("delete",)
        uses = [use for use in call.accesses if use.how in hows]
        if "xargs" in call.context.launchers:  # These stand-ins are as sure as under `-exec`.
            uses = [structs.replace(u, word=str(u.word)) if FOUND in u.word else u for u in uses]
        if word := _worktree(call):
            path = zones.resolve(word, "/")
            uses.append(Access("delete", word, path, zones.of(path)))
            paths += [f"{path}/."] * word.startswith("/")  # git follows a link there.
        for use in uses:
            paths += _paths(use, call, zones, () if stops else sorted(visited))
    # What is moved or linked into a scratch folder does not become scratch by that.
    for call in calls:
        for use in (use for use in call.accesses if use.how in ("move", "link")):
            paths += _paths(use, call, zones, () if stops else sorted(visited))
    return tuple(dict.fromkeys(filter(None, paths))) if paths and all(paths) else None


def _is_fed_by_find(command: str, calls: Sequence[Call]) -> bool:
    """As in `find -print0 | xargs -0 rm`. Without NULs, a name with a space would be two names."""
    fed = [(before, call) for before, call in pairwise(calls) if call.program == "xargs"]
    return len(fed) == len(_FEEDS_RM.findall(command)) > 0 and all(
        before.program == "find"
        and before.args[-1:] == ["-print0"]
        and _FIND_TESTS.issuperset(read_find(before.args).keywords[:-1])
        and not any(map(is_dynamic, (*before.args, *call.args)))
        and call.has("-0")
        for before, call in fed
    )


def _is_delete(finding: Finding, call: Call) -> bool:
    return finding.rule in _DELETES or (
        finding.rule == "git discard changes" and bool(_worktree(call))
    )


def _worktree(call: Call) -> str:
    """The folder that `git worktree remove` deletes. A relative name may mean any worktree."""
    if call.program != "git" or call.args[:2] != ["worktree", "remove"]:
        return ""
    words = [word for word in call.args[2:] if word not in ("-f", "--force")]
    whole = len(words) == 1 and (words[0].startswith("/") or _MKTEMP.fullmatch(words[0]))
    return words[0] if whole else ""


def is_output_name(name: str) -> bool:
    return name in REBUILT_NAMES or bool(_OUTPUT.fullmatch(name))


def is_rebuilt_name(name: str) -> bool:
    return is_output_name(name) or name in CACHE_NAMES or name.endswith(COMPILED)


def _paths(use: Access, call: Call, zones: Zones, also_in: Sequence[str]) -> Iterator[str | None]:
    word = use.word
    if isinstance(word, Word) and _MKTEMP.fullmatch(word):
        yield None if "redefined" in word.output.origins else "/tmp/mktemp"
        return
    steps_back = re.search(r"[^./][^/]*/(?:\.?/)*\.\.(?:/|$)", word)  # Perhaps out of a link.
    elsewhere = "find" in call.context.launchers and FOUND not in word  # As under `-execdir`.
    if steps_back or elsewhere or "outside" in use.zones or not _is_known(use):
        yield None
        return
    slash = "/" * word.endswith(("/", "/."))
    yield from (path + slash for path in (use.path, *(zones.resolve(word, d) for d in also_in)))


def _is_known(use: Access) -> bool:
    """A variable's value is only a guess, so it must not be able to leave the temporary folder."""
    if re.search(r"[$`\[(]", use.path.replace("$$", "")):
        return False
    if not (isinstance(use.word, Word) and is_dynamic(use.word)):
        return True
    written = use.word.written
    anchored = written.startswith("/tmp/") or _TMPDIR.match(written)
    return use.path.startswith("/tmp/") and bool(anchored or _ONE_VARIABLE.fullmatch(written))


def _searches_plainly(call: Call) -> bool:
    """Whether a `find` acts only on what its stand-in paths say, following no link."""
    if call.program != "find":
        return True
    keywords = read_find(call.args).keywords
    acts = next((at for at, word in enumerate(keywords) if word in _FIND_ACTIONS), None)
    if acts is None:
        return True
    if not _FIND_WIDENS.isdisjoint(call.args):
        return False
    wanted = [value for flag, value in pairwise(call.args) if flag in ("-name", "-iname")]
    if wanted and "-name" not in keywords[:acts]:
        return False
    # The stand-in holds only the last name, so each alternative must be as harmless as that.
    sides = [keywords[at - 1 : at + 2] for at, word in enumerate(keywords) if word == "-o"]
    return all(side == ["-name", "-o", "-name"] for side in sides) and (
        len(wanted) < 2 or all(map(is_rebuilt_name, wanted))
    )
