"""The repository in which a relayed git runs. Of the caller's, it has only the objects."""

import asyncio
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sandbox.relays import shims
from sandbox.relays.channel import NotRelayed
from sandbox.relays.inside.ancestry import FORCED
from sandbox.relays.pinning import Pins
from sandbox.relays.second import Plan

_PLACE = "/dev/gatehouse-repository"
_ID = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_ADDRESS = r"\0(?:(?:https?|ssh)://[^\0\s-]|(?:\w[\w.-]*@)?\w[\w.-]*:(?!:|//))[^\0\s]*"
_DEPTH = r"\0--(?:unshallow|(?:depth|deepen|shallow-since|shallow-exclude)=[^\0]+)"
_HOW = r"\0--(?:force|atomic|dry-run|(?:force-with-lease|push-option)=[^\0]+)"
_CALLS = re.compile(
    rf"(?:ls-remote\0--symref|has-login){_ADDRESS}|fetch(?:{_DEPTH})*{_ADDRESS}(?:\0{_ID})+"
    rf"|push(?:{_HOW})*{_ADDRESS}(?:\0\+?(?:{_ID})?:refs/[^\0\s:*]+)+"
)
_ADDED = {
    "ls-remote": "",
    "fetch": "--quiet --no-tags --no-write-fetch-head --no-auto-gc --no-recurse-submodules",
    "push": "--porcelain --verify --no-follow-tags --no-recurse-submodules",
}
#: They outrank the operator's own. Loose objects could not be written through the links.
_SETTINGS = {
    "core.hooksPath": shims.HOOKS,
    "fetch.unpackLimit": "1",
    "fetch.writeCommitGraph": "false",
    "advice.pushUpdateRejected": "false",
}
# A shared connection's socket may lie in /tmp, where the caller could use it too.
_SSH = "ssh -o BatchMode=yes -o ControlPath=none -o ForwardAgent=no -o ClearAllForwardings=yes"


def check(args: Sequence[str]) -> None:
    """Only what `inside/git_helper.py` sends. Any other option might name a program."""
    if not _CALLS.fullmatch("\0".join(args)):
        raise NotRelayed("git is relayed only to list, fetch and push, over HTTP or SSH.")


async def prepare(plan: Plan, pins: Pins, folder: Path) -> None:
    _, verb, *rest = plan.argv
    plan.argv, plan.directory = ["git", verb, *_ADDED[verb].split(), *rest], "/"
    plan.env |= {"GIT_ALLOW_PROTOCOL": "http:https:ssh", "GIT_SSH_COMMAND": _SSH, "GIT_DIR": _PLACE}
    plan.env["GIT_CONFIG_PARAMETERS"] = " ".join(f"'{k}={v}'" for k, v in _SETTINGS.items())
    plan.env[FORCED] = " ".join(_forced(rest))
    if verb == "ls-remote":
        return
    hashes, _, objects = os.fsdecode(await pins.text("objects")).partition(" ")
    if hashes not in ("sha1", "sha256") or not objects.startswith("/") or "\0" in objects:
        raise NotRelayed("git's helper named no folder of objects.")
    tips, shallow = await pins.text("tips"), await pins.text("shallow")
    await asyncio.to_thread(_create, folder / "git", hashes, tips, shallow)
    plan.mounts += ["--bind", str(folder / "git"), _PLACE, "--symlink", objects, shims.OBJECTS_LINK]
    plan.env["GIT_OBJECT_DIRECTORY"] = shims.OBJECTS


def _forced(args: Sequence[str]) -> Iterator[str]:
    """The refs that a push openly overwrites or deletes. The hook checks all others."""
    for word in args:
        if word.startswith("--force-with-lease="):
            yield word.partition("=")[2].partition(":")[0]
        elif word.startswith(("+", ":")) or ("--force" in args and re.match(f"{_ID}:", word)):
            yield word.partition(":")[2]


def shallow_commits(folder: Path) -> bytes:
    """After a fetch, for the caller's repository."""
    file = folder / "git/shallow"
    return file.read_bytes() if file.exists() else b""


def _create(repository: Path, hashes: str, tips: bytes, shallow: bytes) -> None:
    def ids(text: bytes) -> list[str]:
        return re.findall(_ID, text.decode(errors="replace"))

    (repository / "refs").mkdir(parents=True)
    settings = f"repositoryformatversion = 1\nbare = true\n[extensions]\nobjectformat = {hashes}"
    texts = {
        "config": f"[core]\n{settings}\n",
        "HEAD": "ref: refs/heads/none\n",
        "packed-refs": "".join(f"{each} refs/have/{each}\n" for each in sorted(set(ids(tips)))),
        "shallow": "".join(f"{each}\n" for each in ids(shallow)),
    }
    for name, text in texts.items():
        if text:
            (repository / name).write_text(text)
