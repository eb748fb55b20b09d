"""The checkpoints of one turn: before and after each action that can write, and at its end."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import structlog

from approvals.actions import FILE_TOOLS, Action, Caller, Kind, Site, Undo
from approvals.classifier.policy import Assessment
from core.errors import GatehouseError
from core.replies import Block, Button, Reply
from core.visible import shortened, visible_line
from sandbox.checkpoints import coverage, scratch, spans
from sandbox.checkpoints.engine import Engine
from sandbox.checkpoints.entries import CheckpointError, Scope
from sandbox.checkpoints.reports import Summary, headline
from sandbox.checkpoints.service import BEHIND, Checkpoints
from sandbox.checkpoints.spans import About, Hold, Work

log = structlog.get_logger()
BUTTON = "undo"
LABEL_CHARS = 120
#: A turn that ends this soon after its last checkpoint needs no other.
FRESH_SECONDS = 1


def undo_button(key: str) -> Button:
    return Button("Undo", f"{BUTTON}:{key}")


def about(key: str, caller: Caller, masked_request: str) -> About:
    label = visible_line(shortened(" ".join(masked_request.split()), LABEL_CHARS))
    return About(
        key, visible_line(caller.person.label), label, caller.conversation.key, caller.turn
    )


class Closing(NamedTuple):
    """What a turn must say about its changes."""

    summary: Summary | None
    gap: str  # Why some of it was not covered.

    @property
    def warning(self) -> str:
        return self.gap and f"⚠ What this turn did may not all be undoable. {self.gap}"

    def reply(self, prefix: str = "/", *, by_key: bool = False) -> Reply:
        """`by_key` is for readers in whose own workspace its number means another turn."""
        return self._worded(f"{prefix}changes", f"{prefix}rollback", by_key)

    def for_a_shell(self) -> str:
        return self._worded("gatehouse checkpoints diff", "gatehouse checkpoints restore").text

    def _worded(self, show: str, undo: str, by_key: bool = False) -> Reply:
        lines, buttons = [], []
        if self.summary:
            (number, _, about), tally = self.summary
            name = f"@{about.key}" if by_key else number
            line = f"{headline(tally)}."
            if tally.contested:
                line += f" {tally.contested:,} more changed while another turn ran too."
            elif tally.doubtful:
                line += " That may include someone else's changes."
            if tally.lost:
                harmless = ", which a tool rebuilds" * (tally.lost == tally.rebuilt)
                line += f" No copy was kept of {tally.lost:,}{harmless}."
            line += f" See {show} {name}"
            if tally.changed + tally.deleted > tally.lost:
                line += f", or undo with {undo} {name}"
                buttons.append(undo_button(about.key))
            lines.append(line)
        if self.gap:
            lines.append(self.warning)
        return Reply((Block("plain", "\n".join(lines)),), tuple(buttons))


class Recording:
    """It costs nothing until something may write. A fault never stops the work: it is reported."""

    def __init__(
        self,
        checkpoints: Checkpoints,
        folder: Path | None,
        about: Callable[[], About],
        keep_gap: Callable[[Closing], Awaitable[object]],
        gap: str = "",
    ) -> None:
        """`folder` is the workspace on this machine, if it is on this machine.

        `keep_gap` is awaited before anything runs without cover, so that the warning outlasts a
        crash. `gap` is one that it kept earlier.
        """
        self._checkpoints, self._about, self._keep_gap = checkpoints, about, keep_gap
        self._folder = folder if checkpoints.enabled else None
        self._scope: Scope | None = None
        self._holds: list[Hold] = []
        self._taken_at, self._gap, self._used = 0.0, gap, False

    async def expect(self, action: Action) -> None:
        """Call before the gate, so that a first checkpoint can use the wait for a person."""
        if _may_write(action) and (scope := await self._find_scope()):
            self._checkpoints.prepare(scope)

    async def undo(self, seen: Assessment, site: Site, since: float) -> Undo:
        """Take a checkpoint, and tell the gate what it does for this command.

        `since` is when the conversation began.
        """
        checkpoints, action = self._checkpoints, seen.action
        scope = await self._find_scope() if action.kind is Kind.COMMAND else None
        if not scope or checkpoints.is_behind(scope.workspace):
            return Undo()
        if await checkpoints.wait_for(scope, checkpoints.spawn(checkpoints.take(scope))):
            return Undo()
        others = await asyncio.to_thread(scratch.not_scratch, seen.deletes or (), site)
        try:
            held = await checkpoints.ask(
                Engine.held, scope, self._about().conversation, since, others or ()
            )
        except CheckpointError:
            return Undo()
        named = await asyncio.to_thread(
            coverage.is_named, action.text, action.directory, held.unkept, scope.roots
        )
        return Undo(not named, len(held.unkept), others is not None and held.made)

    @asynccontextmanager
    async def around(self, action: Action) -> AsyncIterator[None]:
        if not _may_write(action):
            yield
            return
        exact = action.tool in FILE_TOOLS and action.arguments["backend"].startswith("local")
        names = [action.arguments.get(name) for name in ("path", "to")] if exact else []
        paths = [str(p) for name in names if name for p in (name, *Path(name).parents)]
        hold = await self.begin(Work.EXACT if exact else Work.COMMAND, paths)
        try:
            yield
        except Exception:
            await self._end([hold] if hold else [])
            raise
        await self._end([hold] if hold else [])

    async def begin(self, work: Work, paths: Iterable[str] = ()) -> Hold | None:
        """What changes from now on is this turn's, until `finish`."""
        if not (scope := await self._find_scope()):
            return None
        self._used = True
        hold = await self._begin(scope, work, paths)
        if self._gap:
            await self._keep_gap(Closing(None, self._gap))
        return hold

    async def _begin(self, scope: Scope, work: Work, paths: Iterable[str]) -> Hold | None:
        if self._checkpoints.is_behind(scope.workspace):
            self._gap = BEHIND
            return None
        known = len(self._holds)
        try:
            for each in [Work.WAITING] * (not self._holds and work > Work.BACKGROUND) + [work]:
                self._holds.append(Hold(self._checkpoints.folder, self._about(), each, paths))
        except OSError as error:
            self._gap = self._checkpoints.fault = f"Checkpoints failed: {error}."
            return None
        new = self._holds[known:]  # Sub-agents add theirs meanwhile.
        taking = self._checkpoints.take(scope, [hold.span for hold in new])
        await self._wait(scope, self._checkpoints.spawn(taking))
        return new[-1]

    async def mark(self) -> None:
        """One more checkpoint in the middle of what has begun."""
        if self._holds and (scope := self._scope):
            await self._wait(scope, self._checkpoints.spawn(self._checkpoints.take(scope)))

    async def resume(self) -> None:
        """The turn began before a restart, so it may have changes on record already."""
        if self._gap or os.path.isdir(self._checkpoints.folder):  # noqa: ASYNC240
            self._used = bool(await self._find_scope())

    async def finish(self) -> Closing | None:
        """None if there is nothing to say, or it has been said."""
        if not (self._used and self._scope):
            return None
        fresh = time.monotonic() - self._taken_at < FRESH_SECONDS
        if fresh and [hold.span.work for hold in self._holds] == [Work.WAITING]:
            spans.end(self._checkpoints.folder, self._holds[0].span.id)
            self._holds.pop().release()
        await self._end(list(self._holds))
        summary = None
        try:
            key = self._about().key
            summary = await self._checkpoints.ask(Engine.summary, self._scope.workspace, key)
        except CheckpointError as error:
            self._gap = str(error)
        self._used = False
        if summary and not (
            summary.tally.changed or summary.tally.deleted or summary.tally.contested
        ):
            summary = None
        return Closing(summary, self._gap) if summary or self._gap else None

    def finish_later(self, tell: Callable[[Reply], Awaitable[None]]) -> None:
        """For a turn that was stopped or failed, which is when Undo is wanted most."""

        async def finish() -> None:
            try:
                if closing := await self.finish():
                    await tell(closing.reply())
            except GatehouseError as error:
                log.warning("a turn's changes could not be announced", error=str(error))

        if self._used:
            self._checkpoints.spawn(finish())

    async def _find_scope(self) -> Scope | None:
        if self._folder and not self._scope:
            self._scope = await self._checkpoints.scope(self._folder)
        return self._scope

    async def _end(self, holds: list[Hold]) -> None:
        if not (holds and (scope := self._scope)):
            return
        self._holds = [hold for hold in self._holds if hold not in holds]

        async def take() -> str:
            try:
                return await self._checkpoints.take(scope, end=[hold.span.id for hold in holds])
            finally:
                for hold in holds:
                    hold.release()

        await self._wait(scope, self._checkpoints.spawn(take()))

    async def _wait(self, scope: Scope, taking: "asyncio.Task[str]") -> None:
        self._gap = await self._checkpoints.wait_for(scope, taking) or self._gap
        self._taken_at = time.monotonic() if taking.done() else 0


def _may_write(action: Action) -> bool:
    """A background command has a recording of its own, since it outlasts the turn."""
    if action.kind is Kind.EXTERNAL:  # An MCP server may write anywhere; the web tools never do.
        return action.text.startswith("mcp:")
    if action.kind is Kind.COMMAND:
        return not action.arguments.get("background")
    return action.kind is Kind.CODE or (action.kind is Kind.WRITE and action.tool in FILE_TOOLS)
