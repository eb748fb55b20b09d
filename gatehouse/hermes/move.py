"""One Hermes home on its way into one of ours: what is read, written and reported."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from core import settings_text, textfiles
from core.database import Db
from core.errors import GatehouseError
from core.home import Home

MAX_FILE_BYTES = 16 << 20


@dataclass
class Report:
    profile: str
    source: str
    home: str
    carried: list[str] = field(default_factory=list)
    review: list[str] = field(default_factory=list)  # Carried, but it works otherwise here.
    left: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # Fix these and import again.


@dataclass
class Move:
    source: Path
    home: Home
    db: Db
    report: Report
    now: float
    dry_run: bool
    replace: bool

    def read_json(self, path: Path) -> Any:
        """None if there is no such file. Raises `GatehouseError`."""
        if not os.path.lexists(path):
            return None
        try:
            text = settings_text.read(path, MAX_FILE_BYTES)
            if line := settings_text.unknown_line(text):
                raise GatehouseError(f"{path}:{line}: {settings_text.NOT_UTF8}")
            return json.loads(text, strict=False) if text.strip() else None
        except json.JSONDecodeError as error:
            raise GatehouseError(
                f"{path}:{error.lineno}: not valid JSON ({error.msg}). Mend it."
            ) from None
        except RecursionError:
            raise GatehouseError(f"{path} is nested too deeply. Mend it.") from None

    def recall(self, item: str) -> str | None:
        row = self.db.execute("SELECT value FROM imported WHERE item = ?", (item,)).fetchone()
        return str(row[0]) if row else None

    def remember(self, item: str, value: str = "") -> None:
        self.db.execute("REPLACE INTO imported VALUES (?, ?)", (item, value))

    def came_before(self, name: str, content: bytes) -> bool:
        return self.recall(f"file:{name}") == _digest(content)

    def is_ours(self, name: str) -> bool:
        """Whether someone here wrote, edited or deleted this file."""
        path = self.home.path / name
        if not os.path.lexists(path):
            return self.recall(f"file:{name}") is not None
        return not (path.is_file() and self.came_before(name, path.read_bytes()))

    def write(self, name: str, content: bytes, mode: int = 0o600) -> bool:
        """False if the file says that already."""
        path = self.home.path / name
        self.remember(f"file:{name}", _digest(content))
        if path.is_file() and path.read_bytes() == content:
            return False
        if not self.dry_run:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_symlink():  # It may well lead to Hermes's own copy.
                path.unlink()
            textfiles.write_atomically(path, content, mode)
        return True


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
