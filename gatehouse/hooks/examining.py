"""What `gatehouse doctor` says of the hooks that this home has installed."""

import os
import shlex
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from core.checks import Check
from core.config.source import load
from core.database import reading
from core.errors import GatehouseError
from core.home import Home
from gatehouse import kept_tokens
from gatehouse.hooks import copies
from gatehouse.hooks.programs import PROGRAMS, Program
from gatehouse.hooks.settings import MAX_WAIT_SECONDS, Settings
from gateway.services.approval_api import tokens


def examine(home: Home) -> Iterator[Check]:
    for program in PROGRAMS.values():
        if not kept_tokens.path_of(home, program.token).exists():
            continue
        name, fix = f"{program.name} hook", f"Run `gatehouse hook install {program.name}`."
        try:
            paths = copies.of(home, program) or [Path(program.settings()[0])]
            fault = next(filter(None, (_fault(home, program, path) for path in paths)), "")
        except (GatehouseError, OSError, ValueError) as error:
            fault = str(error)
        yield Check(name, "warning", fault, fix) if fault else Check(name, "ok", "installed")


def _fault(home: Home, program: Program, path: Path) -> str:
    settings = Settings(program, path)
    if not settings.commands:
        return f"{settings.path} no longer has it, so {program.title} asks nobody"
    if settings.switched_off:
        return f"{settings.switched_off} switches it off; remove that"
    words = shlex.split(settings.commands[0])
    options = dict(pairwise(words))
    if os.path.isabs(words[0]) and not os.access(words[0], os.X_OK):
        return f"it runs {words[0]}, which is gone, so every call is denied"
    if "--url" in options:
        return ""  # The other gateway holds its token and its deadline.
    with reading(home) as db:
        if not tokens.find(db, kept_tokens.path_of(home, program.token).read_text().strip()):
            return "its token is revoked, so every call is denied"
    card_seconds = min(load(home).approvals.timeout, MAX_WAIT_SECONDS)
    if float(options.get("--timeout", program.patience)) < card_seconds:
        return "it gives up before approvals.timeout has passed"
    return ""
