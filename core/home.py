"""Where one gateway keeps its files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def find(cls, environ: Mapping[str, str] = os.environ) -> "Home":
        return cls(Path(environ.get("GATEHOUSE_HOME") or "~/.gatehouse").expanduser().resolve())

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    @property
    def root(self) -> Path:
        """The home that holds this one and every other profile."""
        return self.path.parent.parent if self.path.parent.name == "profiles" else self.path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def env(self) -> Path:
        return self.path / ".env"

    @property
    def database(self) -> Path:
        return self.path / "state.db"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def skills(self) -> Path:
        return self.path / "skills"

    @property
    def url(self) -> Path:
        """Holds the address of the gateway's HTTP server, while it runs."""
        return self.path / "http.url"
