"""Skills, SOUL.md and the files that the settings name; and a word on what stays behind."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from core import textfiles
from core.config.schema import Config
from core.errors import GatehouseError
from gatehouse.hermes.move import MAX_FILE_BYTES, Move
from gatehouse.hermes.people import FOLDERS
from sandbox.base.mounts import refusal

MAX_SKILL_FILES = 20_000
_STAYS = {
    "state.db": "past conversations. `gatehouse approvals suggest --db` can read it where it is",
    "auth.json": "sign-ins and key pools. Put an API key in .env",
    "gateway.json": "older gateway settings. Write them in config.yaml",
    "mcp-tokens": "sign-ins to MCP servers. Run `gatehouse mcp login NAME` for each",
    "memories": "each person has their own here. Tell the bot again, or put it in SOUL.md",
    "scripts": "jobs run no scripts of their own",
    "hooks": "gatehouse runs no Hermes hooks",
    "plugins": "gatehouse runs no Hermes plugins",
    "active_profile": "name the profile each time, with --profile",
}


def carry(move: Move, config: Config) -> None:
    named = (*config.terminal.credential_files, *config.security.website_blocklist.shared_files)
    for name in ("SOUL.md", *(each for each in named if not refusal(move.home, each))):
        if os.path.lexists(move.source / name) and _copy(move, name):
            move.report.carried.append(name)
    paths = list(islice(_skill_files(move, move.source / "skills"), MAX_SKILL_FILES + 1))
    if len(paths) > MAX_SKILL_FILES:
        raise GatehouseError(
            f"{move.source}/skills holds over {MAX_SKILL_FILES:,} files. Move some out."
        )
    copied = [path for path in paths if _copy(move, str(path.relative_to(move.source)))]
    if copied:
        skills = sum(path.name == "SKILL.md" for path in copied)
        move.report.carried.append(f"Skills: {skills}, in {len(copied)} file(s)")
    for name, why in _STAYS.items():
        path = move.source / name
        if path.is_file() or any(path.glob("*")):
            move.report.left.append(f"{name}: {why}.")
    pending = (path for each in FOLDERS for path in (move.source / each).glob("*-pending.json"))
    if any(path.stat().st_size > len("{}\r\n") for path in pending):
        move.report.left.append("Pairing codes not yet approved. Those people can ask again.")


def _skill_files(move: Move, folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.name.startswith(".") or path.name == "__pycache__":
            continue  # Such as the archive and the quarantine.
        if path.is_symlink():  # What a skill holds is shown to the sandbox.
            move.report.left.append(
                f"{path.relative_to(move.source)}: it is a link. Copy what it leads to, "
                "or add that to skills.external_dirs."
            )
        elif path.is_dir():
            yield from _skill_files(move, path)
        else:
            yield path


def _copy(move: Move, name: str) -> bool:
    """False if nothing was written."""
    source = move.source / name
    try:
        name.encode()
        content = textfiles.read_bytes(source, MAX_FILE_BYTES)
    except (OSError, ValueError) as error:
        move.report.left.append(f"{name}: {error}")
        return False
    target = move.home.path / name
    if not target.parent.resolve().is_relative_to(move.home.path):
        move.report.left.append(f"{name}: its folder here is a link that leaves the home.")
        return False
    same = target.is_file() and target.read_bytes() == content
    if move.is_ours(name) and not (same or move.replace):
        if not move.came_before(name, content):
            move.report.left.append(f"{name}: it was changed here. --replace takes Hermes's.")
        return False
    return move.write(name, content, source.stat().st_mode & 0o755 | 0o600)
