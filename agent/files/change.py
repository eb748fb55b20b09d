"""The `write_file` and `patch` tools."""

import asyncio
import hashlib
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import msgspec
from msgspec import structs

from agent.files import edits
from agent.files.edits import Edit
from agent.files.errors import explained
from agent.files.read import MAX_FILE_BYTES
from agent.models.base import ToolSpec
from agent.tools.base import ToolContext, ToolError, ToolResult
from approvals.actions import Action, Kind, Place, Surface
from approvals.grant import Grant
from core.people import Role
from core.redaction import mask
from core.textfiles import TextError, decode
from sandbox.backends import Backends
from sandbox.files.access import Files
from sandbox.files.path_guard import PathGuard, Target, Verb, protected

MAX_CARD_CHARACTERS = 30_000
#: One for each file that is being changed, so that two conversations lose no edit.
_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class _Write(msgspec.Struct):
    path: str
    content: str


class _Patch(msgspec.Struct):
    path: str
    old_string: str | None = None
    new_string: str | None = None
    replace_all: bool | None = None
    delete: bool | None = None
    move_to: str | None = None


class _Plan:
    """Describes one change for the gate. Its methods block."""

    def __init__(self, tool: str, guard: PathGuard, context: ToolContext) -> None:
        self._tool, self._guard, self._context = tool, guard, context

    def write(self, path: str, edit: Edit) -> Action:
        target = self._judge(path, "Write")
        # Even "that text is not in the file" tells a guest something, so theirs waits for a yes.
        detail, arguments = edits.requested(edit), {"edit": msgspec.to_builtins(edit)}
        if self._may_show(target, target):
            with explained(target.path, MAX_FILE_BYTES):
                old = self._glance(target)
                new = edits.apply(edit, old, target.path, True, self._context.config)
            with suppress(TextError):
                # Secrets are masked on the card, but a key's lines are not known for one in a diff.
                if "PRIVATE KEY" not in (before := decode(old or b"")):
                    detail = "A new file:\n" * (old is None) + edits.diff(before, decode(new))
            arguments["before"] = _digest(old)
        action = target.action(
            self._tool, "write", Kind.WRITE, readable=target.readable, **arguments
        )
        return self._with_detail(action, target, detail)

    def delete(self, path: str) -> Action:
        return self._judge(path, "Delete").action(self._tool, "delete", Kind.WRITE)

    def move(self, path: str, to: str) -> Action:
        source, goal = self._judge(path, "Move"), self._judge(to, "Move")
        findings = (*source.findings, *goal.findings)
        if not (source.blocked or source.readable):  # Under another name it could be read.
            findings += (protected("Move", path),)
        place = Place.HOST if Place.HOST in (source.place, goal.place) else source.place
        both = Target(source.path, source.site, place, findings)
        detail, arguments = "", {"to": goal.path}
        moved = any(self._guard.on_disk(each.path) != each.path for each in (source, goal))
        if place is Place.HOST and moved and not both.blocked:
            raise ToolError("The sandbox's /tmp is private. Move it by way of the workspace.")
        if self._may_show(both, source):
            with explained(source.path, MAX_FILE_BYTES):
                old = self._glance(source)
            arguments["before"], detail = _digest(old), f"{len(old or b''):,} bytes, not text."
            with suppress(TextError):
                detail = edits.diff("", mask(decode(old or b""), self._context.config))
        action = both.action(self._tool, "move", Kind.WRITE, **arguments)
        action = structs.replace(action, text=f"move {source.path} to {goal.path}")
        return self._with_detail(action, both, detail)

    def _judge(self, path: str, verb: Verb) -> Target:
        if not path.strip() or path.endswith("/"):
            raise ToolError(f"{path!r} names no file.")
        attended = self._context.caller.surface is Surface.CHAT
        target = self._guard.judge(path, verb, attended=attended)
        if verb != "Write" and target.is_link:
            raise ToolError(f"{path} is a link. Name its target, or use the terminal.")
        return target

    def _may_show(self, change: Target, shown: Target) -> bool:
        trusted = self._context.caller.role is not Role.GUEST
        return change.asks and shown.readable and self._guard.local and trusted

    def _glance(self, target: Target) -> bytes | None:
        try:
            return self._guard.read_unasked(target, MAX_FILE_BYTES)
        except FileNotFoundError:
            return None

    def _with_detail(self, action: Action, target: Target, detail: str) -> Action:
        if (over := len(detail) - MAX_CARD_CHARACTERS) > 0:
            if not target.blocked and (target.asks or self._context.caller.role is Role.GUEST):
                raise ToolError(
                    f"A person must read this change, and it is over {MAX_CARD_CHARACTERS:,} "
                    "characters. Make it in smaller steps."
                )
            start = detail[:MAX_CARD_CHARACTERS].rpartition("\n")[0]
            detail = f"{start}\n[Over {over:,} more characters are NOT shown.]"
        return structs.replace(action, detail=detail)


class _ChangeTool:
    spec: ToolSpec

    def __init__(self, backends: Backends) -> None:
        self._backends = backends

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        arguments = grant.action.arguments
        lock = _locks.setdefault(arguments["path"], asyncio.Lock())
        async with lock, self._backends.files(grant, context.workspace) as files:
            with explained(files.path, MAX_FILE_BYTES):
                old = await _current(files) if {"edit", "before"} & set(arguments) else None
                if "before" in arguments and arguments["before"] != _digest(old):
                    raise ToolError(f"{files.path} changed after the request was made. Not done.")
                if "to" in arguments:
                    await files.move()
                    return ToolResult(f"Moved {files.path} to {arguments['to']}.")
                if "edit" not in arguments:
                    await files.delete()
                    return ToolResult(f"Deleted {files.path}.")
                edit, readable = msgspec.convert(arguments["edit"], Edit), arguments["readable"]
                new = await asyncio.to_thread(
                    edits.apply, edit, old, files.path, readable, context.config
                )
                await files.write(new)
        return ToolResult(f"{'Created' if old is None else 'Changed'} {files.path}.")

    async def _plan(self, context: ToolContext) -> _Plan:
        return _Plan(self.spec.name, await self._backends.path_guard(context.workspace), context)


class WriteFileTool(_ChangeTool):
    spec = ToolSpec(
        "write_file",
        "Create a text file, or replace all of one. Missing folders are made.",
        {
            "type": "object",
            "properties": {"path": {"type": "string"}, "content": {"type": "string"}},
            "required": ["path", "content"],
        },
    )

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        call, plan = msgspec.convert(arguments, _Write), await self._plan(context)
        return await asyncio.to_thread(plan.write, call.path, Edit(call.content))


class PatchTool(_ChangeTool):
    spec = ToolSpec(
        "patch",
        "Change one file: replace old_string, which must be there exactly once, with new_string "
        "(an empty old_string appends). Or give `delete` or `move_to` instead.",
        {
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "old_string": {"type": "string"},
                "new_string": {"type": "string"},
                "replace_all": {"type": "boolean"},
                "delete": {"type": "boolean"},
                "move_to": {"type": "string"},
            },
            "required": ["path"],
        },
    )

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        call, plan = msgspec.convert(arguments, _Patch, strict=False), await self._plan(context)
        old, new = call.old_string, call.new_string
        if sum(map(bool, (old or new, call.delete, call.move_to))) == 1:
            if call.delete:
                return await asyncio.to_thread(plan.delete, call.path)
            if call.move_to:
                return await asyncio.to_thread(plan.move, call.path, call.move_to)
            if old is not None and new is not None:
                edit = Edit(new, old, bool(call.replace_all))
                return await asyncio.to_thread(plan.write, call.path, edit)
        raise ToolError("Give one of: old_string with new_string, delete, or move_to.")


async def _current(files: Files) -> bytes | None:
    try:
        return await files.read(MAX_FILE_BYTES)
    except FileNotFoundError:
        return None


def _digest(data: bytes | None) -> str:
    return "" if data is None else hashlib.sha256(data).hexdigest()
