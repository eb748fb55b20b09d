"""What a file tool can do with its grant: only to the path that the guard judged."""

import asyncio
import errno
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from approvals.actions import Kind
from approvals.grant import Grant
from core import secret_shapes
from sandbox.base.backend import Backend, BackendError, Launch, Workspace
from sandbox.commands.helpers import FILE_SECONDS, PYTHON, collect
from sandbox.files.path_guard import PathGuard, Verb

_MARK = "\x1e"  # Sets an answer apart from whatever a login script prints.
#: Prints a path's real name, even if it is not there yet, and whether it has other names.
_RESOLVE = r"""p=$1 rest=
while [ ! -e "$p" ] && [ ! -L "$p" ]; do rest=/${p##*/}$rest p=${p%/*}; p=${p:-/}; done
real=$(readlink -f "$p") || exit 1
printf '\036%s\036%s\036' "$real$rest" "$(find "$real" -prune -type f -links +1 2>/dev/null)"
"""
_PLAIN_FILE = (
    '[ -e "$1" ] || { echo errno 2; exit 1; }; [ -f "$1" ] && [ ! -L "$1" ] || '
    "{ echo errno 22; exit 1; }; "
)
_DELETE = _PLAIN_FILE + 'rm -f "$1"'
_MOVE = _PLAIN_FILE + (
    '[ ! -e "$2" ] && [ ! -L "$2" ] || { echo errno 17; exit 1; }; '
    'mkdir -p "${2%/*}/" && mv "$1" "$2"'
)
_ANY_PYTHON = (
    'command -v python3 >/dev/null || { echo "Searching needs python3 there."; exit 1; }; '
    'exec python3 "$@"'
)


@runtime_checkable
class Operator(Protocol):
    """A backend on this machine, where `fileops` can run."""

    async def operate(
        self, grant: Grant, workspace: Workspace, words: list[str], data: bytes
    ) -> bytes: ...


@dataclass(frozen=True)
class Files:
    """Each method raises `OSError` as `open` would, or `BackendError`.

    On this machine no link is followed, so one swapped in since the check is an error. Elsewhere
    the path is resolved and judged again just before it is used.
    """

    backend: Backend
    grant: Grant
    workspace: Workspace
    guard: PathGuard
    mounts: dict[Path, str]

    @property
    def path(self) -> str:
        return str(self.grant.action.arguments["path"])

    async def read(self, limit: int) -> bytes:
        """Raises EFBIG past `limit`, and EMLINK for a hard link, whose other name is unknown."""
        if isinstance(self.backend, Operator):
            return await self._operate(self.backend, "read", self.path, str(limit))
        verb: Verb = "Write" if self.grant.action.kind is Kind.WRITE else "Read"
        real, linked = await self._resolve(self.path, verb)
        # A tool that edits a withheld file knows it by name, and a link hides the name.
        if real != self.path and not self.guard.judge(real).readable:
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        if linked:
            raise OSError(errno.EMLINK, os.strerror(errno.EMLINK))
        return await self.backend.read_file(self.grant, self.workspace, real, limit)

    async def write(self, data: bytes) -> None:
        self._require_write()
        if isinstance(self.backend, Operator):
            await self._operate(self.backend, "write", self.path, data=data)
        else:
            real, _ = await self._resolve(self.path, "Write")
            await self.backend.write_file(self.grant, self.workspace, real, data)

    async def delete(self) -> None:
        self._require_write()
        if isinstance(self.backend, Operator):
            await self._operate(self.backend, "delete", self.path)
        else:
            await self._resolve(self.path, "Delete")
            await self._run("sh", "-c", _DELETE, "sh", self.path)

    async def move(self) -> None:
        """To `arguments["to"]`, which must not exist."""
        self._require_write()
        to = self.grant.action.arguments["to"]
        if isinstance(self.backend, Operator):
            await self._operate(self.backend, "move", self.path, to)
        else:
            await self._resolve(self.path, "Move")
            await self._resolve(to, "Move")
            await self._run("sh", "-c", _MOVE, "sh", self.path, to)

    async def search(self, *, masked: bool, **query: Any) -> dict[str, Any]:
        """Run `finder` beside the files, where a pattern that never ends can be killed."""
        script = await asyncio.to_thread(Path(__file__).with_name("finder.py").read_text)
        shapes = await asyncio.to_thread(Path(secret_shapes.__file__).read_text) if masked else ""
        if isinstance(self.backend, Operator):
            python, root = [PYTHON], self.path
        else:
            python, root = ["sh", "-c", _ANY_PYTHON, "sh"], (await self._resolve(self.path))[0]
        order = json.dumps(
            query | {"root": root, "withheld": self.guard.unreadable, "shapes": shapes}
        )
        output = await self._run(*python, "-I", "-S", "-X", "utf8", "-c", script, order)
        found: dict[str, Any] = json.loads(output.split(_MARK)[-2])
        return found

    def _require_write(self) -> None:
        if self.grant.action.kind is not Kind.WRITE:
            raise ValueError(f"a grant to {self.grant.action.kind} changes nothing")

    async def _operate(self, backend: Operator, *words: str, data: bytes = b"") -> bytes:
        return await backend.operate(self.grant, self.workspace, list(words), data)

    async def _resolve(self, path: str, verb: Verb = "Read") -> tuple[str, bool]:
        *_, real, linked, _ = (await self._run("sh", "-c", _RESOLVE, "sh", path)).split(_MARK)
        target = self.guard.judge(real, verb, attended=True)
        granted = {finding.rule for finding in self.grant.action.findings}
        for finding in target.findings:
            if target.blocked:
                raise BackendError(finding.why.replace(real, path))
            if finding.rule not in granted:
                raise BackendError(f"{path} is a link to {real}. Name its target.")
        return target.path, bool(linked)

    async def _run(self, *argv: str) -> str:
        launch = Launch(argv, {}, self.mounts)
        process = await self.backend.start(self.grant, self.workspace, launch)
        return (await collect(process, FILE_SECONDS)).decode(errors="surrogateescape")
