"""The few things from the gatehouse home that commands may read."""

from fnmatch import fnmatchcase
from pathlib import Path

import structlog

from core.config.schema import Config
from core.home import Home
from sandbox.base.backend import Workspace

log = structlog.get_logger()

USUAL_HOMES = (".gatehouse", ".hermes")  # Under the user's home.
#: The gateway's own secrets, policy and records, by their first name under the home.
_GATEWAY_FILES = (
    *(".env*", "config.y*ml*", "state.db*", "auth.json", "auth", ".anthropic_oauth.json"),
    *("audit*", "*.key", "*.lock", "*.pid", "*.sock", "console*", "api*token*", "backups"),
    *("webhook_subscriptions.json", "vault", "browser-profile", "mcp-tokens", "pairing", "cron"),
    *("logs", "profiles", "sandboxes", "sessions", "cache", "tokens", "mcp"),
)


def refusal(home: Home, name: str) -> str:
    """Why this may not be a credential file. Empty if it may."""
    if "\0" in name or Path(name).is_absolute() or name.startswith("~"):
        return "it must be a path relative to the gatehouse home"
    path = (home.path / name).resolve()
    if home.path not in path.parents or ".." in Path(name).parts:
        return "it is not inside the gatehouse home"
    first = path.relative_to(home.path).parts[0].lower()
    own = (home.env, home.config, home.database)
    if any(fnmatchcase(first, pattern) for pattern in _GATEWAY_FILES) or (
        path.exists() and any(file.exists() and path.samefile(file) for file in own)
    ):
        return "it is one of the gateway's own files"
    return "it is not a file" if path.exists() and not path.is_file() else ""


def mounts(config: Config, home: Home, workspace: Workspace) -> dict[Path, str]:
    """Credential files and loaded skills that exist now: real path -> path under the home."""
    found = {}
    for name in sorted({*config.terminal.credential_files, *workspace.credential_files}):
        if why := refusal(home, name):
            log.warning("credential file refused", file=name, why=why)
        elif (path := (home.path / name).resolve()).is_file():
            found[path] = Path(name).as_posix()
    for folder in sorted(workspace.skill_folders):
        real = folder.resolve()
        in_home = real.is_relative_to(home.root) and not real.is_relative_to(home.skills)
        if real.is_dir() and not in_home and not home.root.is_relative_to(real):
            found[real] = skill_name(home, folder)
    return found


def skill_name(home: Home, folder: Path) -> str:
    """Where a skill's folder appears under the home of a backend."""
    inside = folder.is_relative_to(home.skills)
    return str(folder.relative_to(home.path)) if inside else f"skills/{folder.name}"
