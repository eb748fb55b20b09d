"""Where finished log lines go: a private file that rotates, and the terminal."""

import json
import logging
import os
import sys
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from core.errors import GatehouseError
from core.log_lines import for_people

MAX_FILE_BYTES = 10 << 20
KEPT_FILES = 5


class PrivateFile(RotatingFileHandler):
    def _open(self) -> Any:
        def private(path: str, flags: int) -> int:
            descriptor = os.open(path, flags, 0o600)
            os.fchmod(descriptor, 0o600)
            _give_to_folder_owner(Path(path))
            return descriptor

        return open(self.baseFilename, "a", encoding="utf-8", opener=private)

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk fails every line, so say it once."""
        if not getattr(self, "_complained", False):
            self._complained = True
            print(f"gatehouse: cannot write {self.baseFilename}", file=sys.stderr)


def _give_to_folder_owner(path: Path) -> None:
    if os.geteuid() == 0:
        folder = path.parent.stat()
        os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


def open_file(path: Path) -> PrivateFile:
    try:
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        _give_to_folder_owner(path.parent)
        return PrivateFile(path, maxBytes=MAX_FILE_BYTES, backupCount=KEPT_FILES)
    except OSError as error:
        raise GatehouseError(
            f"{path} cannot be written: {error.strerror}. Check its folder's owner and mode."
        ) from None


class Stderr(logging.Handler):
    def handle(self, record: logging.LogRecord) -> bool:
        """Takes no lock, which the exit would wait for while nobody reads the pipe."""
        with suppress(OSError, ValueError):  # The terminal has gone; the file goes on.
            text = for_people(json.loads(record.msg), getattr(record, "zone", "")) + "\n"
            print(text, end="", file=sys.stderr, flush=True)  # One write.
        return True
