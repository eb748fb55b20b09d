"""Everything that can be asked of a checkpoint store. Each call blocks, and may take long."""

import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice

from core.visible import visible_line
from sandbox.checkpoints import (
    coverage,
    diff,
    drafts,
    folders,
    hard_links,
    plan,
    reports,
    spans,
    turns,
    upkeep,
)
from sandbox.checkpoints.entries import (
    WHY_UNKEPT,
    CheckpointError,
    Kind,
    Limits,
    NoSuchChange,
    Scope,
)
from sandbox.checkpoints.reports import Details, Listing, Rollback, Summary, Usage
from sandbox.checkpoints.restore import Restore
from sandbox.checkpoints.scan import Scan
from sandbox.checkpoints.spans import About, Hold, Span, Work
from sandbox.checkpoints.store import Store
from sandbox.checkpoints.turns import Order, Turn

MAX_LINES = 500
Which = int | str | None  # A turn's number or key, or the latest that changed something.


class Engine:
    """Its methods raise `CheckpointError` for a fault, and `NoSuchChange` for a wrong choice."""

    def __init__(self, folder: str, limits: Limits, max_lines: int = MAX_LINES) -> None:
        self.limits, self._max_lines = limits, max_lines
        self._store = Store(folder)

    def close(self) -> None:
        self._store.close()

    def checkpoint(self, scope: Scope, begin: Sequence[Span] = (), end: Sequence[str] = ()) -> None:
        """Record what has changed. Then the spans in `end` are over, and those in `begin` run."""
        with self._working_in(scope):
            if not set(end) <= set(spans.ids(self._store.folder)):
                raise CheckpointError("The checkpoints were purged meanwhile.")
            self._checkpoint(scope, begin, end)

    def has_scanned(self, scope: Scope) -> bool:
        with self._reading() as db:
            return all(folders.last_scanned(db, root) for root in scope.roots)

    def held(
        self, scope: Scope, conversation: str, since: float, paths: Sequence[str]
    ) -> coverage.Held:
        with self._reading() as db:
            return coverage.held(db, scope, conversation, since, paths)

    def summary(self, workspace: str, key: str) -> Summary | None:
        with self._reading() as db:
            turn = turns.by_key(db, workspace, key)
            return self._summary(turn) if turn else None

    def history(self, workspace: str, limit: int) -> list[Summary]:
        with self._reading() as db:
            every = turns.newest_first(db, workspace)
            listed = (turn for turn in every if turns.is_worth_listing(db, turn.about.key))
            return [self._summary(turn) for turn in islice(listed, min(limit, len(every)))]

    def workspaces(self) -> list[str]:
        with self._reading() as db:
            return turns.workspaces(db)

    def workspace_of(self, key: str) -> str | None:
        with self._reading() as db:
            return turns.workspace_of(db, key)

    def files_of(
        self, conversation: str, name: str, since: float
    ) -> tuple[str, Summary, Listing] | None:
        """The workspace and the changes of the turn that the audit log knows by this name."""
        with self._reading() as db:
            if not (found := turns.named(db, conversation, name, since)):
                return None
            workspace, turn = found
            every = reports.in_reading_order(turns.net(db, turn.about.key))
            lines = [reports.change_line(each, workspace) for each in every[: self._max_lines]]
            return workspace, Summary(turn, turns.tally(every)), Listing(lines, len(every))

    def details(self, workspace: str, which: Which, path: str, mask: diff.Mask) -> Details:
        with self._reading() as db:
            turn = self._find(workspace, which)
            every = turns.net(db, turn.about.key)
            some = self._under(turn, workspace, path) if path else every
            named = reports.in_reading_order(some)
            lines = [mask(reports.change_line(c, workspace)) for c in named[: self._max_lines]]
            paths = [change.path for change in named[: self._max_lines]]
            text = diff.render(self._store, workspace, named, mask, diff.settings_in(every))
            return Details(
                Summary(turn, turns.tally(every)), Listing(lines, len(named)), paths, text
            )

    def preview(self, scope: Scope, which: Which, path: str = "") -> Rollback:
        """What `roll_back` would do now. By default, one that was cut short is carried on."""
        with self._working_in(scope):
            # With nothing to roll back, copy nothing: checkpoints may be off, and purged.
            if not any(s.workspace == scope.workspace for s in spans.current(self._store.folder)):
                with self._store.shared():
                    if not turns.newest_first(self._store.db, scope.workspace):
                        self._find(scope.workspace, which)  # It raises, in the usual words.
            self._checkpoint(scope)
            with self._store.shared():
                db = self._store.db
                newest = [turn.about for turn in self._candidates(scope.workspace)[:1]]
                for about, order in turns.unfinished(db, scope.workspace):
                    if which is None and about in newest:
                        which, path = order.turn, path or order.path
                turn = self._find(scope.workspace, which)
                if path:
                    self._under(turn, scope.workspace, path)
                order = Order(turn.about.key, path, turns.last_change(db, turn.about.key))
            return self._report(scope, turn, order, self._plan(scope, turn, order))

    def roll_back(self, scope: Scope, order: Order, who: str) -> Rollback:
        """It is recorded as a turn of its own. After a crash, the same order finishes it."""
        with self._working_in(scope):
            return self._roll_back(scope, order, who)

    def recover(self, scope: Scope) -> list[Rollback]:
        """Record what a crash left unrecorded, and finish each rollback that it cut short."""
        with self._working_in(scope):
            cut = {span.turn.key for span in spans.current(self._store.folder) if span.abandoned}
            self._checkpoint(scope)
            with self._store.shared():
                unfinished = turns.unfinished(self._store.db, scope.workspace)
            return [self._roll_back(scope, order, a.who) for a, order in unfinished if a.key in cut]

    def usage(self, scope: Scope) -> Usage:
        with self._reading() as db:
            found = [e for root in scope.roots for e in folders.everything(db, root, left_out=True)]
            found.sort(key=lambda each: (each[1].kind is Kind.REBUILT, each[0]))
            lines = (
                f"{diff.shown_path(p, scope.workspace)}: {WHY_UNKEPT[e.kind]}" for p, e in found
            )
            without_room = sum(entry.kind is Kind.NO_ROOM for _, entry in found)
            return Usage(self._store.size(), Listing.of(lines, self._max_lines), without_room)

    def trim(self) -> None:
        with self._reporting(), self._store.exclusive():
            upkeep.trim(self._store, self.limits)

    def check(self) -> None:
        """A quicker look than `verify`, at the database alone."""
        with self._reading():
            upkeep.check(self._store)

    def verify(self) -> int:
        """Returns how many pieces were damaged. The next checkpoint reads those files again."""
        with self._reading():
            return upkeep.verify(self._store)

    def purge(self) -> None:
        with self._reporting():
            upkeep.purge(self._store)

    def _find(self, workspace: str, which: Which) -> Turn:
        if which is None:
            return turns.latest(self._store.db, self._candidates(workspace))
        return turns.find(self._store.db, workspace, which)

    def _candidates(self, workspace: str) -> list[Turn]:
        """For "the latest turn". A server that still runs would always be that, so it goes last."""
        running = spans.current(self._store.folder)
        lasting = {s.turn.key for s in running if s.work is Work.BACKGROUND and not s.abandoned}
        newest_first = turns.newest_first(self._store.db, workspace)
        return sorted(newest_first, key=lambda turn: turn.about.key in lasting)

    def _under(self, turn: Turn, workspace: str, path: str) -> list[turns.Change]:
        if found := plan.chosen(self._store, Order(turn.about.key, path)):
            return found
        raise NoSuchChange(
            f"Turn {turn.number} did not change {diff.shown_path(path, workspace)[:200]}. "
            "Give a turn's number, a path from the top of the workspace, or both in that order."
        )

    def _checkpoint(
        self, scope: Scope, begin: Sequence[Span] = (), end: Sequence[str] = ()
    ) -> None:
        store, running = self._store, spans.current(self._store.folder)
        if wanted := self._scan(scope, running):
            with store.exclusive():
                upkeep.trim(store, self.limits, wanted, scope.roots)
            self._scan(scope, running)
        for span in running:
            if span.id in end or (span.abandoned and span.workspace == scope.workspace):
                spans.end(store.folder, span.id)
        for span in begin:
            place = span._replace(workspace=scope.workspace, roots=scope.roots, began=time.time())
            spans.begin(store.folder, place)

    def _scan(self, scope: Scope, running: list[Span]) -> int:
        store, wanted = self._store, 0
        with store.shared():
            for root in scope.roots:
                here = [span for span in running if root in span.roots]
                scan = Scan(store, self.limits, root, scope.hidden.union(scope.roots), here)
                scan.run()
                wanted += scan.room_wanted
            return wanted or int(store.size() > self.limits.max_bytes)

    def _plan(self, scope: Scope, turn: Turn, order: Order) -> plan.Plan:
        store = self._store
        while True:
            store.found_damage = False
            with store.shared():
                cut = turns.unfinished(store.db, scope.workspace)
                resuming = any(earlier.turn == order.turn for _, earlier in cut)
                made = plan.make(store, self.limits, scope, turn, order, resuming=resuming)
            if not store.found_damage:
                return made
            self._checkpoint(scope)  # The workspace may still hold what the store has lost.

    def _roll_back(self, scope: Scope, order: Order, who: str) -> Rollback:
        store = self._store
        self._checkpoint(scope)
        with store.shared():
            turn = turns.find(store.db, scope.workspace, order.turn)
            unfinished = turns.unfinished(store.db, scope.workspace)
            cut = [about for about, earlier in unfinished if earlier[:2] == order[:2]]
            for _, earlier in unfinished:
                drafts.remove_beside(change.path for change in plan.chosen(store, earlier))
        made = self._plan(scope, turn, order)
        if not made.steps and not cut:
            return self._report(scope, turn, order, made)
        about = cut[0] if cut else _about_rollback(turn, who)
        hold = Hold(store.folder, about, Work.EXACT, (step.path for step in made.steps))
        try:
            with store.shared():
                with store.transaction() as db:
                    turns.open_turn(db, scope.workspace, about)
                    turns.set_unfinished(db, about.key, order)
                    hard_links.note_remade(db, about.key, made.steps)
                place = hold.span._replace(workspace=scope.workspace, roots=scope.roots)
                spans.begin(store.folder, place._replace(began=time.time()))
                restore = Restore(store, self.limits, scope, made)
                restore.run()
                if not restore.failed:
                    turns.set_unfinished(store.db, about.key, None)
                number = turns.find(store.db, scope.workspace, about.key).number
            # The files are back either way, and the next checkpoint records what this one cannot.
            with suppress(sqlite3.OperationalError):
                self._checkpoint(scope, end=[hold.span.id])
        finally:
            hold.release()
        done = [step for step in made.steps if step.path not in restore.left]
        report = self._report(scope, turn, order, plan.Plan(done, made.left | restore.left))
        return report._replace(number=number if done else 0, key=about.key, failed=restore.failed)

    def _report(self, scope: Scope, turn: Turn, order: Order, made: plan.Plan) -> Rollback:
        steps = (
            reports.step_line(s, scope.workspace) for s in reports.in_reading_order(made.steps)
        )
        left = reports.left_lines(made.left, scope.workspace)
        most, doubt = self._max_lines, any(step.doubtful for step in made.steps)
        return Rollback(turn, order, Listing.of(steps, most), Listing.of(left, most), doubt)

    def _summary(self, turn: Turn) -> Summary:
        return Summary(turn, turns.tally(turns.net(self._store.db, turn.about.key)))

    @contextmanager
    def _working_in(self, scope: Scope) -> Iterator[None]:
        """One process at a time works in a root. These locks come before the store's own."""
        with self._reporting(), ExitStack() as stack:
            for root in sorted(scope.roots):
                name = hashlib.sha256(os.fsencode(root)).hexdigest()[:32]
                stack.enter_context(self._store.lock(name))
            yield

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with self._reporting(), self._store.shared():
            yield self._store.db

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            self._store.close()
            raise CheckpointError(
                f"Checkpoints failed: {error}. Check the free space and the permissions of "
                f"{self._store.folder}."
            ) from error
        except (sqlite3.DatabaseError, zlib.error) as error:
            self._store.close()
            raise upkeep.damaged() from error


def _about_rollback(of: Turn, who: str) -> About:
    label = f"Rollback of turn {of.number}"
    return About(os.urandom(12).hex(), visible_line(who), label, of.about.conversation)
