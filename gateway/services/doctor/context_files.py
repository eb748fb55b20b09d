"""The context files that the model would not get whole."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from agent.context import reading
from core.checks import Check
from core.config.schema import Config
from core.home import Home
from core.textfiles import read_bytes
from gateway.services.doctor.wording import finding
from sandbox.base.folders import Folders

MAX_FOLDERS = 5000


def examine(home: Home, config: Config) -> Iterator[Check]:
    """SOUL.md, and those of the owners' workspace."""
    paths = [home.path / reading.SOUL, *_beneath(Folders.find(config.terminal, home).shared)]
    for path in filter(os.path.exists, paths):
        read = partial(read_bytes, path, reading.MAX_CONTEXT_BYTES)
        if notice := reading.load(str(path), read, config).notice:
            yield finding("context file", "warning", notice, "Edit the file, or remove it.")


def _beneath(root: Path) -> Iterator[Path]:
    for folder, inner, files in islice(os.walk(root), MAX_FOLDERS):
        inner[:] = sorted(set(inner) - reading.FOREIGN)
        yield from (Path(folder, name) for name in reading.NAMES if name in files)
