"""What the settings ask of a workspace's checkpoints."""

import os
from pathlib import Path

from core.config.schema import Config
from core.home import Home
from core.programs import writable_parts
from sandbox.base.folders import Folders, gateway_code, within
from sandbox.base.view import entries, leaves_by_link, other_workspaces
from sandbox.checkpoints.entries import Limits, Scope

MB = 2**20
_NO_LIMIT = 2**60


def limits_for(config: Config) -> Limits:
    settings = config.checkpoints
    wanted = (settings.max_mb * MB, settings.max_file_mb * MB, settings.keep_days * 86400)
    return Limits(*(max(1, int(each)) if each else _NO_LIMIT for each in wanted))


def scope_for(config: Config, home: Home, workspace: Path) -> Scope:
    """What a sandbox in this workspace can write, less what it cannot see. It reads the disk."""
    folders, own = Folders.find(config.terminal, home), str(workspace)
    user_home, shared = str(folders.user_home), str(folders.shared)
    wanted = folders.expand(config.terminal.writable) if config.terminal.backend == "local" else ()
    plantable = writable_parts(folders.user_home, [own, shared, *wanted])
    never = [str(home.root), str(folders.data), *gateway_code()]
    roots = [own]
    for path in wanted:
        real = os.path.realpath(path)
        # What lies in a writable folder could be swapped for a link, so it counts as part of that.
        nested = any(within(os.path.dirname(name), plantable) for name in (path, real))
        if not (nested or real == shared or leaves_by_link(path, plantable) or within(real, never)):
            roots.append(real)
    own_files = map(str, (home.env, home.config, home.database, home.checkpoints))
    secret = (*folders.stores(), *own_files, *other_workspaces(home, folders, workspace))
    hidden = {*never, shared, *map(os.path.realpath, secret)}
    if any(within(user_home, [root]) for root in roots):
        roots = [user_home if within(user_home, [root]) else root for root in roots]
        hidden |= {e.path for e in entries(user_home) if e.name[0] == "." or e.name == "bin"}
    return Scope(own, tuple(dict.fromkeys(roots)), frozenset(hidden))


def absolute(scope: Scope, typed: str) -> str:
    """A path as a person wrote it, taken from the workspace. No link is followed."""
    return os.path.normpath(os.path.join(scope.workspace, typed)) if typed else ""


def turn_number(word: str) -> int | None:
    return int(word) if word.isascii() and word.isdigit() and len(word) < 19 else None
