"""What a rollback would put back, and what it leaves alone. Nothing here changes the workspace."""

import os
from typing import NamedTuple

from sandbox.checkpoints import drafts, folders, reading, turns
from sandbox.checkpoints.entries import (
    WHY_UNKEPT,
    Entry,
    Kind,
    Limits,
    Scope,
    is_folder,
    same,
)
from sandbox.checkpoints.store import Store
from sandbox.checkpoints.turns import Change, Order, Turn

CHANGED_SINCE = "it has changed since"
DAMAGED = "its copy is damaged"
NOT_EMPTY = "it holds something that stays"


class Plan(NamedTuple):
    steps: list[Change]  # By path. Each `after` is what is there now, and `before` what will be.
    left: dict[str, str]  # Path -> why it is left alone.


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def chosen(store: Store, order: Order) -> list[Change]:
    """The turn's own changes. A path that has none reaches the rest of what was recorded."""
    every = turns.net(store.db, order.turn, order.last_change)
    if not order.path:
        return [change for change in every if change.own or change.doubtful]
    under = [change for change in every if within(change.path, order.path)]
    found = [c for c in under if c.own] or [c._replace(own=True, doubtful=True) for c in under]
    if not found:  # The turn made it, and deleted it again.
        steps = turns.steps(store.db, order.turn, order.last_change)
        every = list({step.path: step for step in steps if step.own and not step.after}.values())
        found = [change for change in every if within(change.path, order.path)]
    if not found:
        return []
    above = [
        change._replace(own=True)
        for change in every
        if order.path.startswith(change.path + "/")
        and is_folder(change.before)
        and not is_folder(change.after)
    ]
    return sorted(above + found, key=lambda change: change.path)


def make(
    store: Store, limits: Limits, scope: Scope, turn: Turn, order: Order, *, resuming: bool
) -> Plan:
    steps: dict[str, Change] = {}
    left: dict[str, str] = {}
    for change in chosen(store, order):
        if not scope.holds(change.path):
            left[change.path] = "it is outside the folders that checkpoints now cover"
            continue
        folder_comes = (above := steps.get(os.path.dirname(change.path))) and is_folder(
            above.before
        )
        try:
            with reading.parent_of(change.path) as (folder, name):
                now = reading.look(folder, name, limits.max_file_bytes, change.after)
        except OSError as error:
            if error.errno not in reading.GONE:
                left[change.path] = f"it cannot be reached: {error.strerror}"
                continue
            if change.before and not folder_comes:
                left[change.path] = "its folder is gone"
                continue
            now = None
        if same(now, change.before):
            continue
        if why := _obstacle(store, change, now, resuming):
            left[change.path] = why
        else:
            steps[change.path] = change._replace(after=now)
    _spare_repositories(store, scope, turn, steps, left)
    _spare_full_folders(steps, left)
    return Plan(list(steps.values()), left)


def _obstacle(store: Store, change: Change, now: Entry | None, resuming: bool) -> str:
    before, after = change.before, change.after
    if not change.own:
        return "another turn's command probably changed it; name the path to restore it anyway"
    if before and before.kind in WHY_UNKEPT:
        return f"no copy was kept, because {WHY_UNKEPT[before.kind]}"
    if now and after and is_folder(after) and after.kind in WHY_UNKEPT:
        return f"no copy is kept, because {WHY_UNKEPT[after.kind]}"
    cleared = now is None and after is not None and after.kind in WHY_UNKEPT
    # A rollback that was cut short may have made a folder, or have only cleared the way.
    halfway = is_folder(before) and is_folder(now) if now else is_folder(before) != is_folder(after)
    if not (same(now, after) or cleared or (resuming and halfway)):
        return CHANGED_SINCE
    if before and not _is_whole(store, before):
        return DAMAGED
    if now and (now.kind in WHY_UNKEPT or not _is_whole(store, now)):
        return "what is there now has no copy; move it away, and roll back again"
    return ""


def _is_whole(store: Store, entry: Entry) -> bool:
    return all(store.read(digest) is not None for digest in entry.pieces)


def _spare_repositories(
    store: Store, scope: Scope, turn: Turn, steps: dict[str, Change], left: dict[str, str]
) -> None:
    """A later commit may rest on objects that the turn made, though it changed none of them."""
    doomed = [path for path, step in steps.items() if not step.before and _repository(path)]
    if not doomed:
        return
    used = {_repository(path) for path, why in left.items() if why == CHANGED_SINCE}
    for root in scope.roots:
        for path, entry in folders.everything(store.db, root):
            if entry.kind is Kind.FILE and entry.mtime_ns > turn.at * 1e9:
                used.add(_repository(path))
    for path in doomed:
        if _repository(path) in used:
            del steps[path]
            left[path] = "its repository has been used since"


def _repository(path: str) -> str:
    above, found, _ = path.partition("/.git/")
    return above + found if found else ""


def _spare_full_folders(steps: dict[str, Change], left: dict[str, str]) -> None:
    for path in sorted(steps, reverse=True):
        if is_folder(steps[path].after) and not is_folder(steps[path].before):
            try:
                with (
                    reading.parent_of(path) as (above, name),
                    reading.opened(name, reading.OPEN_FOLDER, above) as folder,
                ):
                    stays = any(
                        f"{path}/{n}" not in steps for n in drafts.without(os.listdir(folder))
                    )
            except OSError:
                stays = True
            if stays:
                del steps[path]
                left[path] = NOT_EMPTY
