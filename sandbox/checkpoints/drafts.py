"""The files that a rollback is still writing, each of which then takes its place in one step."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from sandbox.checkpoints import reading

_PREFIX = ".gatehouse-restoring-"
_NAME = re.compile(re.escape(_PREFIX) + "[0-9a-f]{24}")


def new_name() -> str:
    """Random, or a command could stop every rollback by making a folder of that name."""
    return _PREFIX + os.urandom(12).hex()


def without(names: Iterable[str]) -> list[str]:
    return [name for name in names if not (name.startswith(_PREFIX) and _NAME.fullmatch(name))]


def remove(folder: int, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)


def remove_beside(paths: Iterable[str]) -> None:
    """Those that a crash left. One that cannot be removed is in nobody's way."""
    for path in {os.path.dirname(path): path for path in paths}.values():
        with (
            suppress(OSError),
            reading.parent_of(path) as (above, _),
            reading.opened(".", reading.OPEN_FOLDER, above) as folder,
        ):
            for name in filter(_NAME.fullmatch, os.listdir(folder)):
                with suppress(OSError):
                    remove(folder, name)
