"""Reads an action for what is worth a look. Nothing here does any I/O."""

import glob
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from approvals.actions import FILE_TOOLS, Action, Kind, Site
from approvals.classifier.shell.calls import Access, Call, names
from approvals.classifier.shell.files import REPLACES
from approvals.classifier.shell.find import read_find
from approvals.classifier.shell.syntax import Malformed, TooComplex
from approvals.classifier.shell.walk import Walk
from approvals.classifier.zones import Zones, zones_for
from sandbox.base.folders import within

MAX_LOOKS = 8
_COMPUTED = "the command works that out as it runs"
_UNRESOLVED = re.compile(r"[$`]|\{\}")
_SYSTEM = ("/bin", "/sbin", "/usr", "/snap")
#: What `find` may be given for a look. None of these writes or runs anything.
_FIND_TESTS = names(
    "( ) ! -a -and -o -or -not -name -iname -path -ipath -wholename -regex -iregex -type -xtype "
    "-maxdepth -mindepth -depth -xdev -mtime -mmin -atime -amin -ctime -cmin -newer -newermt "
    "-size -empty -user -group -perm -prune -regextype"
)
_GIT_CHANGES = names(
    "am branch checkout cherry-pick clone commit config fetch init merge pull rebase remote reset "
    "revert switch tag"
)
_PUSH_FLAGS = {
    "--force": ("-f", "--force", "--force-with-lease"),
    "--delete": ("-d", "--delete"),
    "--all": ("--all", "--branches"),
    **{flag: (flag,) for flag in ("--mirror", "--tags", "--prune")},
}


class Look(NamedTuple):
    label: str
    kind: str  # A key of `inside.main`'s table, or `cluster`. Empty if it cannot be made.
    arguments: Sequence[Any] = ()
    note: str = ""  # What qualifies its answer, or why it cannot be made.


class _Computed(Exception):
    """A word's value is not in the command's text."""


def looks_for(action: Action, site: Site) -> list[Look]:
    if action.kind is Kind.WRITE and action.tool in FILE_TOOLS:
        return _of_a_file_tool(action)
    if action.kind is not Kind.COMMAND:
        return []
    zones = zones_for(site)
    walk = Walk(zones, action.directory or site.directory)
    try:
        walk.script(action.text)
    except (Malformed, TooComplex):  # The card has a reason that says so.
        return []
    reader = _Reader(zones)
    for call in (call for step in walk.steps for call in step.calls if not call.context.remote):
        reader.read(call)
    return reader.looks()


def _of_a_file_tool(action: Action) -> list[Look]:
    path = action.arguments.get("to") or action.arguments.get("path")
    target = {"path": path, "pattern": False, "recursive": False, "sources": ()}
    label, kind = ("Deletes", "deleted") if action.text[:6] == "delete" else _OVERWRITES
    return [Look(label, kind, [[target]])] if path else []


_OVERWRITES = "Overwrites", "overwritten"


class _Reader:
    def __init__(self, zones: Zones) -> None:
        self._zones = zones
        self._looks: list[Look] = []
        self._targets: dict[str, list[dict[str, Any]]] = {"Deletes": [], "Overwrites": []}
        self._notes = dict.fromkeys(self._targets, "")
        self._unknown: set[str] = set()
        # What earlier parts do. A look sees the disk as it is before any of them.
        self._written: list[str] = []
        self._git_verbs: list[str] = []
        self._switched_cluster = False

    def read(self, call: Call) -> None:
        for label, read in (("Deletes", self._deletes), ("Overwrites", self._overwrites)):
            try:
                for target in read(call):
                    self._targets[label].append(target)
                    path = target.get("path") or target["folder"]
                    if label == "Deletes" and any(within(each, [path]) for each in self._written):
                        self._notes[label] = "and whatever the command puts there first"
            except _Computed:
                self._unknown.add(label)
        for label, look in (
            ("Runs", self._runs),
            ("Pushes", self._pushes),
            ("Discards", self._discards),
            ("Cluster", self._cluster),
            ("Sends", self._sends),
        ):
            try:
                self._looks += [each for each in look(call) if each not in self._looks]
            except _Computed:
                self._looks.append(Look(label, "", note=_COMPUTED))
        self._written += [use.path for use in call.accesses if use.how in REPLACES]
        if call.program == "git" and call.verb in _GIT_CHANGES:
            self._git_verbs.append(call.verb)

    def looks(self) -> list[Look]:
        found = []
        for label, kind in (("Deletes", "deleted"), _OVERWRITES):
            if targets := self._targets[label]:
                more = "and others that the command works out as it runs"
                note = more if label in self._unknown else self._notes[label]
                found.append(Look(label, kind, [targets], note))
            elif label in self._unknown:
                found.append(Look(label, "", note=_COMPUTED))
        found += self._looks
        if len(found) > MAX_LOOKS:
            found[MAX_LOOKS:] = [Look("The rest", "", note="the command has too many parts")]
        return found

    def _deletes(self, call: Call) -> Iterator[dict[str, Any]]:
        if call.program == "find":
            yield from self._found(call)
        elif call.program == "git" and call.verb == "clean" and not call.has("-n", "--dry-run"):
            flags = [flag for flag in ("-d", "-x", "-X") if call.has(flag)]
            flags += ["-f"] * len(call.values("-f", "--force"))
            flags += [f"--exclude={each}" for each in _known(call.values("-e", "--exclude"))]
            words = [*flags, "--", *_known(call.operands[1:])]
            yield {"folder": self._git_folder(call), "clean": words, "recursive": True}
        elif "find" not in call.context.launchers:
            uses = [use for use in call.accesses if use.how == "delete"]
            if call.program == "rsync" and uses:
                raise _Computed
            if call.program == "rm" and {"xargs", "parallel"} & set(call.context.launchers):
                raise _Computed
            yield from map(_target, uses)

    def _found(self, call: Call) -> Iterator[dict[str, Any]]:
        find = read_find(call.args)
        removals = [each for each in find.commands if each[:1] and each[0].endswith("rm")]
        if "-delete" not in find.keywords and not removals:
            return
        actions = [word for word in find.keywords if word not in _FIND_TESTS | {"-print"}]
        if actions not in (["-delete"], ["-exec"]) or any(map(_is_pattern, find.starts)):
            raise _Computed
        words = _known(call.args)
        at = words.index(actions[0])
        end = at + 1 + (len(removals[0]) + 1 if removals else 0)
        if removals and [word for word in removals[0][1:] if word[:1] != "-"] != ["{}"]:
            raise _Computed
        words[at:end] = ["-print0"] if removals else ["-depth", "-print0"]
        recursive = any(re.match(r"-\w*[rR]|--rec", word) for each in removals for word in each)
        words = ["-true" if word == "-print" else word for word in words]
        folder = self._folder(call)
        yield {"folder": folder, "find": words, "starts": find.starts, "recursive": recursive}

    def _overwrites(self, call: Call) -> Iterator[dict[str, Any]]:
        appended = [each.target for each in call.redirects if ">>" in each.operator]
        if call.program == "tee" and call.has("-a", "--append"):
            appended += call.operands
        copies = call.program in ("cp", "mv", "install")
        sources = [use for use in call.accesses if copies and use.how in ("read", "move")]
        for use in call.accesses:
            if use.how in REPLACES and use.word not in appended and use.path[:5] != "/dev/":
                given = sources if use.how == "copy" else []
                yield _target(use) | {"sources": list(map(_target, given))}

    def _runs(self, call: Call) -> Iterator[Look]:
        if call.code and call.code.how == "file":
            path = self._zones.resolve(_known(call.code.arguments[:1])[0], self._folder(call))
            if path in self._written:
                yield Look("Runs", "", note="the command writes that script first")
            elif not within(path, _SYSTEM) and not re.search(r"/\.?venv/bin/|/\.bin/", path):
                yield Look("Runs", "script", [path])
        elif call.program == "make" and not call.has("--version", "--help"):
            folder = self._folder(call, call.values("-C", "--directory"))
            file = _known(call.values("-f", "--file", "--makefile") or [""])[-1]
            targets = [word for word in call.operands if "=" not in word and not word.isdigit()]
            yield Look("Runs", "make", [folder, file, _known(targets)], self._stale(folder))
        elif call.program in ("npm", "pnpm", "yarn", "bun") and call.operands:
            named = call.verb in ("run", "run-script")
            if not (name := _known(call.operands[named:][:1])):
                return
            if named and call.has("-w", "--workspace", "--workspaces", "-F", "--filter", "-r"):
                raise _Computed
            folder = self._folder(call, call.values("--prefix", "-C", "--dir", "--cwd"))
            yield Look("Runs", "package", [folder, name[0], named], self._stale(folder))

    def _stale(self, folder: str) -> str:
        files = [f"{folder}/{name}" for name in ("Makefile", "makefile", "package.json")]
        return "before the command changes it" * any(each in self._written for each in files)

    def _pushes(self, call: Call) -> Iterator[Look]:
        if call.program == "git" and call.verb == "push":
            folder, (name, *refspecs) = self._git_folder(call), _known(call.operands[1:]) or [""]
            if call.has("--repo"):
                raise _Computed
            flags = [flag for flag, spellings in _PUSH_FLAGS.items() if call.has(*spellings)]
            moves = [verb for verb in self._git_verbs if verb in ("remote", "config", "clone")]
            yield Look("Pushes", "push", [folder, name, refspecs, flags], _before(self._git_verbs))
            yield Look("Remote", "remote", [folder, name], _before(moves))

    def _discards(self, call: Call) -> Iterator[Look]:
        if call.program != "git":
            return
        rest = call.operands[1:]
        if call.verb == "reset" and call.has("--hard"):
            against, paths = rest[0] if rest else "HEAD", []
        elif call.verb == "checkout" and ("--" in call.args or rest == ["."]):
            paths = list(call.args[call.args.index("--") + 1 :]) if "--" in call.args else rest
            against = rest[0] if len(rest) > len(paths) else ""
        elif call.verb == "restore" and (
            call.has("-W", "--worktree") or not call.has("-S", "--staged")
        ):
            against, paths = "HEAD" * call.has("-S", "--staged", "-s", "--source"), rest
        else:
            return
        arguments = [self._git_folder(call), _known([against])[0], _known(paths)]
        yield Look("Discards", "discarded", arguments, _before(self._git_verbs))

    def _cluster(self, call: Call) -> Iterator[Look]:
        if call.program in ("kubectx", "kubens") or (call.program, call.verb) == (
            "kubectl",
            "config",
        ):
            self._switched_cluster |= not re.match(
                r"view|get-|current-", "".join(call.operands[1:2])
            )
        elif call.program in ("kubectl", "helm"):
            elsewhere = ("--kubeconfig", "--server", "-s", "--cluster", "--kube-apiserver")
            if self._switched_cluster or call.context.assignments or _given(call, *elsewhere):
                yield Look("Cluster", "", note="the command chooses its own settings or server")
                return
            context = _given(call, "--context", "--kube-context")
            every = call.has("-A") or "--all-namespaces" in call.options
            namespace = "*" if every else _given(call, "-n", "--namespace")
            files = (
                call.program == "kubectl"
                and call.has("-f", "--filename", "-k")
                and call.verb != "logs"
            )
            note = "unless the file names another" * (files and not namespace)
            yield Look("Cluster", "cluster", [context, namespace], note)
        self._switched_cluster |= any(
            "KUBECONFIG=" in word for word in (*call.words, *call.context.assignments)
        )

    def _sends(self, call: Call) -> Iterator[Look]:
        """The file that says what a cluster or a crontab is to become."""
        words = call.operands[:1] if call.program == "crontab" else []
        if call.program == "kubectl" and call.verb in ("apply", "create", "replace", "delete"):
            words = call.values("-f", "--filename")
        for word in _known(words):
            if word not in ("", "-") and "://" not in word:
                path = self._zones.resolve(word, self._folder(call))
                if path in self._written:
                    yield Look("Sends", "", note="the command writes that file first")
                else:
                    yield Look("Sends", "script", [path])

    def _git_folder(self, call: Call) -> str:
        options = call.leading()[0]
        chosen = any(each.startswith("GIT_") for each in call.context.assignments)
        if chosen or options.keys() & {"-c", "--git-dir", "--work-tree", "--config-env"}:
            raise _Computed
        return self._folder(call, options.get("-C", ()))

    def _folder(self, call: Call, steps: Sequence[str] = ()) -> str:
        folder, *others = call.context.directories
        for step in filter(None, steps):
            folder = self._zones.resolve(step, folder)
        if others or _UNRESOLVED.search(folder):
            raise _Computed
        return folder


def _before(verbs: Sequence[str]) -> str:
    return f"before the command's own git {', '.join(dict.fromkeys(verbs))}" if verbs else ""


def _given(call: Call, *flags: str) -> str:
    """The last value of an option, for a program whose options the classifier does not know."""
    value = ""
    for word, following in zip(call.args, [*call.args[1:], ""], strict=False):
        name, equals, attached = word.partition("=")
        if word == "--":
            break
        if name in flags:
            value = attached if equals else following
        elif word[:2] in flags:
            value = word[2:]
    return _known([value])[0]


def _known(words: Sequence[str]) -> list[str]:
    if any(re.search(r"[$`]", word) for word in words):
        raise _Computed
    return list(map(str, words))


def _is_pattern(word: str) -> bool:
    return bool(getattr(word, "pattern", False))


def _target(use: Access) -> dict[str, Any]:
    braces = _is_pattern(use.word) and "{" in use.word
    if braces or _UNRESOLVED.search(use.path) or use.path[0] != "/":
        raise _Computed
    path = use.path + "/" * use.word.endswith("/")
    if _is_pattern(use.word):  # Only the word is a pattern, and not the folder that it starts in.
        own = posixpath.normpath(use.word)
        folder = use.path.removesuffix(own) if use.path.endswith(own) else ""
        path = glob.escape(folder) + path[len(folder) :]
    return {"path": path, "pattern": _is_pattern(use.word), "recursive": use.recursive}
