"""Which folders a command's git would push to or fetch from, and whether the host may let it."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from approvals.actions import Site
from approvals.classifier.shell.calls import Call
from approvals.classifier.shell.syntax import Malformed, TooComplex
from approvals.classifier.shell.walk import Walk
from approvals.classifier.zones import Zones, zones_for
from sandbox.base.backend import BackendError
from sandbox.base.folders import within
from sandbox.base.view import leaves_by_link

MAX_TRANSFERS = 20

_TRANSFERS = ("push", "pull", "fetch", "ls-remote", "clone")
_ELSEWHERE = re.compile(r"(?!file://)[^/]*:")  # As git tells an address from a path.
_UNKNOWN = re.compile(r"[$`*?\[{]")

Git = Callable[..., str]  # Runs git in a folder, and gives what it printed.


class Transfer(NamedTuple):
    pushes: bool
    folder: str  # Empty if it is another machine, or cannot be told.
    known: bool = True


def asker(program: str, env: dict[str, str]) -> Git:
    env = {**env, "GIT_ALLOW_PROTOCOL": ""}  # A partial clone would fetch what it lacks.

    def ask(folder: str, *words: str) -> str:
        try:
            argv = [program, "-C", folder, *words]
            done = subprocess.run(argv, env=env, input=b"", capture_output=True, timeout=10)
        except subprocess.TimeoutExpired:
            raise BackendError(f"Not run: git does not answer in {folder}.") from None
        return os.fsdecode(done.stdout)

    return ask


def transfers(command: str, directory: str, site: Site, git: Git) -> list[Transfer]:
    zones = zones_for(site)
    walk = Walk(zones, directory)
    try:
        walk.script(command)
    except (Malformed, TooComplex):  # The gate has a finding for it.
        return []
    calls = [c for s in walk.steps for c in s.calls if c.program == "git" and not c.context.remote]
    added = {
        call.operands[2]: call.operands[3]
        for call in calls
        if call.operands[:2] in (["remote", "add"], ["remote", "set-url"]) and call.operands[3:]
    }
    moving = [call for call in calls if call.verb in _TRANSFERS]
    found = [each for call in moving[:MAX_TRANSFERS] for each in _of(call, added, zones, git)]
    return found + [Transfer(False, "", known=False)] * (len(moving) > MAX_TRANSFERS)


def _of(call: Call, added: dict[str, str], zones: Zones, git: Git) -> Iterator[Transfer]:
    pushes = call.verb == "push"
    # A `cd` that may fail leaves several. Where there is no repository, nothing would happen.
    for folder in call.context.directories:
        for step in filter(None, call.leading()[0].get("-C", ())):
            folder = zones.resolve(step, folder)
        if _UNKNOWN.search(folder) or call.has("--git-dir", "--repo", "--multiple"):
            yield Transfer(pushes, "", known=False)
            continue
        if call.verb == "clone":
            yield from _cloned(call, folder, zones)
            continue
        top = git(folder, "rev-parse", "--show-toplevel").strip() or folder
        for address in _addresses(call, added, partial(git, folder)):
            yield _with(address, top, zones, pushes=pushes)


def _with(address: str, top: str, zones: Zones, *, pushes: bool) -> Transfer:
    if _ELSEWHERE.match(address):
        return Transfer(pushes, "")
    path = unquote(address[7:]) if address.startswith("file://") else str(address)
    path = os.path.join(top, zones.resolve(path, top) if path[:1] in ("~", "$") else path)
    known = not _UNKNOWN.search(path)
    return Transfer(pushes, path * known, known)


def _cloned(call: Call, folder: str, zones: Zones) -> Iterator[Transfer]:
    """Of its operands, only a repository that exists can be the source."""
    for operand in call.operands[1:]:
        found = _with(operand, folder, zones, pushes=False)
        marks = (found.folder + mark for mark in ("/HEAD", "/.git", ".git/HEAD", ".git/.git"))
        if not found.folder or any(map(os.path.exists, marks)):
            yield found


def _addresses(call: Call, added: dict[str, str], git: Git) -> list[str]:
    names = list(call.operands[1:2])
    if not names:
        branch = git("branch", "--show-current").strip()
        keys = [f"branch.{branch}.pushRemote", "remote.pushDefault"] * (call.verb == "push")
        chosen = (git("config", key).strip() for key in (*keys, f"branch.{branch}.remote"))
        every = call.verb != "push" and call.has("--all")
        names = git("remote").split() if every else [next(filter(None, chosen), "origin")]
    found, which = [], ["--push", "--all"] * (call.verb == "push")
    for name in names:
        named = git("remote", "get-url", *which, "--", name).splitlines()
        literal = [name] * bool(
            re.search(r"[/:.$`]", name) or git("-C", name, "rev-parse", "--git-dir")
        )
        found += [added[name]] if name in added else named or literal
    return found


def is_open(folder: str, writable: Sequence[str]) -> bool:
    """Whether it lies in these folders, under any name that git tries."""
    spellings = (os.path.realpath(folder + ending) for ending in ("", ".git", "/.git"))
    return any(within(path, writable) for path in spellings)


def allowed_on_host(found: Sequence[Transfer], site: Site, plantable: Sequence[str]) -> bool:
    """Whether there are folders, all of them the user's own. Raises `BackendError` for others."""
    folders = [each.folder for each in found if each.folder]
    for folder in folders:
        plain, real = os.path.normpath(folder), os.path.realpath(folder)
        by_link = leaves_by_link(plain, plantable) or os.path.realpath(plain) != real
        if by_link or is_open(folder, plantable) or within(plain, plantable):
            raise BackendError(
                f"Not run: a sandbox can change the repository at {plain}, so on the host it could "
                "make git run a program. Run that git command by itself, without host: true."
            )
        if is_open(folder, site.hidden) and not is_open(folder, site.readable):
            raise BackendError(f"Not run: {plain} is hidden, so git may not exchange work with it.")
    if folders and not all(each.known for each in found):
        raise BackendError(
            "Not run: git would use a folder on the host, and not every remote can be told from "
            "the command. Write out each folder and remote, without variables or wildcards."
        )
    return bool(folders)
