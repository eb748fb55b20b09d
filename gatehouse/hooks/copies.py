"""Which settings files share a program's token, so that it goes only with the last of them."""

import os
from collections.abc import Iterable
from pathlib import Path

from core.home import Home
from core.textfiles import write_atomically
from gatehouse import kept_tokens
from gatehouse.hooks.programs import Program


def of(home: Home, program: Program) -> list[Path]:
    """Those that still exist."""
    record = _record(home, program)
    names = os.fsdecode(record.read_bytes()).split("\0") if record.exists() else []
    return [Path(name) for name in names if os.path.isfile(name)]


def besides(home: Home, program: Program, path: Path) -> list[Path]:
    return [each for each in of(home, program) if each.resolve() != path.resolve()]


def save(home: Home, program: Program, paths: Iterable[Path]) -> None:
    if names := b"\0".join(map(os.fsencode, paths)):
        write_atomically(_record(home, program), names)
    else:
        _record(home, program).unlink(missing_ok=True)


def _record(home: Home, program: Program) -> Path:
    return kept_tokens.path_of(home, f"{program.token}.copies")
