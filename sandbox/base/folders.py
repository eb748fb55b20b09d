"""Where workspaces live, and which folders hold secrets or the gateway itself."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import core
from core.config.terminal import TerminalSettings
from core.home import Home
from core.programs import DEFAULT_WORKSPACE, PRIVATE_WORKSPACES

#: The checkout or site-packages that holds the gateway's packages.
INSTALLATION = os.path.dirname(core.__path__[0])
#: Under the user's home.
CREDENTIAL_STORES = (
    *(".gatehouse", ".hermes", ".ssh", ".gnupg", ".password-store", ".pki", ".Xauthority"),
    *(".aws", ".azure", ".oci", ".kube", ".docker", ".config/gcloud", ".config/doctl", ".s3cfg"),
    *(".config/containers", ".config/rclone", ".modal.toml", ".local/share/com.vercel.cli"),
    *(".netrc", ".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli"),
    *(".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials"),
    *(".config/pypoetry/auth.toml", ".local/share/uv/credentials", ".config/pnpm/auth.ini"),
    *(".m2/settings-security.xml", ".config/composer/auth.json", ".composer/auth.json"),
    *(".pgpass", ".my.cnf", ".vault-token", ".terraform.d", ".config/op", ".config/sops", ".env"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".cache/huggingface/token"),
    *(".local/share/keyrings", ".mozilla", ".config/google-chrome", ".config/chromium"),
    *(".bash_history", ".zsh_history", ".python_history", ".psql_history", ".mysql_history"),
)
SYSTEM_STORES = (
    *("/run", "/var/run", "/etc/shadow", "/etc/gshadow", "/etc/sudoers", "/etc/sudoers.d"),
    *("/etc/ssl/private", "/var/lib/docker", "/var/lib/containerd", "/var/lib/containers"),
    *("/var/lib/kubelet", "/var/lib/private", "/var/backups", "/var/spool/cron"),
)


def within(path: str, folders: Iterable[str]) -> bool:
    """Whether the path is one of the folders or lies beneath one, going by its text."""
    return any(path == folder or path.startswith(folder.rstrip("/") + "/") for folder in folders)


def safe_name(text: str) -> str:
    """A file or container name that no other text shares."""
    readable = re.sub(r"[^a-z0-9]+", "-", text.lower())[:28].strip("-")
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
    return f"{readable}-{digest}".lstrip("-")


@cache
def gateway_code() -> tuple[str, ...]:
    """The checkout or site-packages that the gateway runs from, and its virtual environment."""
    venv = [sys.prefix] if sys.prefix != sys.base_prefix else []
    return tuple(map(os.path.realpath, (INSTALLATION, *venv)))


@dataclass(frozen=True)
class Folders:
    """One profile's folders, with symbolic links resolved."""

    user_home: Path
    shared: Path  # The owners' workspace.
    data: Path  # Every profile's private folders. No sandbox sees into it.
    private: Path  # This profile's part of `data`.
    logins: tuple[str, ...] = ()  # Those of the operator's own relays, with their sockets.

    @classmethod
    def find(cls, settings: TerminalSettings, home: Home) -> "Folders":
        user_home = Path.home().resolve()
        if home.root != (user_home / ".gatehouse").resolve():
            profile = "-" + safe_name(str(home.path))[-8:]
        else:
            profile = "" if home.path == home.root else f"-{home.path.name}"
        # Hermes writes "." and "auto" for "not chosen".
        chosen = "" if settings.cwd in (".", "auto") else os.path.expanduser(settings.cwd)
        shared = (user_home / (chosen or DEFAULT_WORKSPACE + profile)).resolve()
        data = (user_home / PRIVATE_WORKSPACES).resolve()
        own = [relay for relay in settings.relays if not isinstance(relay, str)]
        logins = (os.path.expanduser(p) for relay in own for p in (*relay.login, *relay.sockets))
        return cls(user_home, shared, data, data / f"profile{profile}", tuple(logins))

    def fault(self, home: Home) -> str:
        """Why the workspace cannot be used, with the fix; or nothing."""
        nearest = next(filter(os.path.exists, (self.shared, *self.shared.parents)))
        if not nearest.is_dir():
            return f"{nearest} is a file, so it cannot hold the workspace. Change terminal.cwd."
        if not self.shared.is_relative_to(home.root):
            return ""
        return (
            f"The workspace {self.shared} is inside the gatehouse home, which "
            "commands may not touch. Set terminal.cwd to a folder outside it."
        )

    def expand(self, paths: Iterable[str]) -> tuple[str, ...]:
        """Make configured paths absolute. Relative ones start at the user's home."""
        return tuple(os.path.normpath(self.user_home / os.path.expanduser(p)) for p in paths)

    def stores(self) -> tuple[str, ...]:
        """What no sandbox sees, unless the operator exposes it."""
        own = (f"{self.user_home}/{name}" for name in CREDENTIAL_STORES)
        return (*own, *SYSTEM_STORES, *self.logins, str(self.data))
