"""Where one gateway keeps its files."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from core.errors import ConfigError, GatehouseError

DEFAULT_PROFILE = "default"
_PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def find(cls, environ: Mapping[str, str] = os.environ) -> "Home":
        chosen = environ.get("GATEHOUSE_HOME") or "~/.gatehouse"
        if chosen.startswith("~") and os.environ.get("HOME") == "":  # Python reads that as `/`.
            raise ConfigError("HOME is empty. Set it to your home folder, or unset it.")
        return cls(Path(chosen).expanduser().resolve())

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def named(self, profile: str) -> "Home":
        """Where a profile's home is, or would be."""
        if not _PROFILE_NAME.fullmatch(profile):
            raise GatehouseError(
                f"{profile[:80]!a} cannot name a profile. Use up to 64 lower-case letters, "
                "digits, - and _, starting with a letter or digit."
            )
        home = Home(self.root if profile == DEFAULT_PROFILE else self.root / "profiles" / profile)
        if home.path.is_symlink():
            raise ConfigError(
                f"{home.path} is a link, so other profiles' sandboxes could read what it leads "
                "to. Move the folder itself there."
            )
        return home

    def existing(self, profile: str) -> "Home":
        home = self.named(profile)
        if profile != DEFAULT_PROFILE and not os.path.isdir(home.path):
            names = ", ".join(each.profile for each in self.profiles())
            raise ConfigError(
                f"There is no profile {profile} (only: {names}). "
                f"To make it: gatehouse profile create {profile}"
            )
        return home

    def profiles(self) -> list["Home"]:
        """Every profile's home, the default one first."""
        named = (
            Home(path)
            for path in sorted(self.root.glob("profiles/*"))
            if _PROFILE_NAME.fullmatch(path.name) and path.is_dir() and not path.is_symlink()
        )
        return [Home(self.root), *(each for each in named if each.profile != DEFAULT_PROFILE)]

    def hand_over(self, path: Path) -> None:
        """When root acts for the gateway's user, give that user what root has made."""
        if os.geteuid() == 0:
            owner = self.root.stat()
            for each in (path, *path.rglob("*")):
                os.chown(each, owner.st_uid, owner.st_gid, follow_symlinks=False)

    @property
    def profile(self) -> str:
        return DEFAULT_PROFILE if self.path == self.root else self.path.name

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

    @cached_property
    def database(self) -> Path:
        return self.path / "state.db"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def skills(self) -> Path:
        return self.path / "skills"

    @property
    def mcp_tokens(self) -> Path:
        return self.path / "mcp-tokens"

    @property
    def rescued(self) -> Path:
        """Where a gateway copies its open database to, if the file is taken from under it."""
        return self.path / "state.db-rescued"

    @property
    def backups(self) -> Path:
        return self.path / "backups"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def url(self) -> Path:
        """Holds the address of the gateway's HTTP server, while it runs."""
        return self.path / "http.url"
