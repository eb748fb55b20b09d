"""Whether a mistake could be undone."""

import os
from contextlib import closing

from core.checks import Check
from core.config.schema import Config
from core.home import Home
from sandbox.base.folders import Folders
from sandbox.checkpoints import scopes
from sandbox.checkpoints.engine import Engine
from sandbox.checkpoints.entries import CheckpointError

NAME = "checkpoints"


def examine(home: Home, config: Config) -> Check:
    if not config.checkpoints.enabled:
        fix = "To keep copies: gatehouse config set checkpoints.enabled true"
        return Check(NAME, "warning", "off, so no change to a file can be undone", fix)
    if config.terminal.backend not in ("local", "docker", "singularity"):
        return Check(NAME, "ok", f"none: {config.terminal.backend} keeps its files elsewhere")
    if not os.path.lexists(home.checkpoints):
        return Check(NAME, "ok", "on; none has been needed yet")
    scope = scopes.scope_for(config, home, Folders.find(config.terminal, home).shared)
    try:
        with closing(Engine(str(home.checkpoints), scopes.limits_for(config))) as engine:
            engine.check()
            usage = engine.usage(scope)
    except CheckpointError as error:
        cause, _, fix = str(error).rpartition(". ")
        return Check(NAME, "failure", cause or fix, fix)
    finally:
        home.hand_over(home.checkpoints)
    detail = f"{usage.size / scopes.MB:,.0f} MB"
    if usage.without_room:
        fix = "Free some space, or raise checkpoints.max_mb."
        return Check(NAME, "warning", f"{detail}; no room for {usage.without_room:,} file(s)", fix)
    return Check(NAME, "ok", detail)
