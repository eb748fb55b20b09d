"""The skills that are installed, and loading one into a conversation."""

import asyncio
import difflib
import os
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import structlog

from agent.context import injection
from agent.context.files import Version, version
from agent.skills.manifest import MANIFEST, MAX_MANIFEST_BYTES, Manifest, SkillError, parse
from agent.tools.base import ToolContext
from core.config.schema import Config
from core.home import Home
from core.people import Role
from core.redaction import is_gateway_secret
from core.textfiles import TextError, read_bytes
from sandbox.base import mounts
from sandbox.base.backend import Workspace
from sandbox.base.folders import Folders, within
from sandbox.base.view import entries, leaves_by_link, writable_folders

log = structlog.get_logger()

MAX_SKILLS = 500
MAX_INDEX_CHARACTERS = 20_000
RECHECK_SECONDS = 5  # How soon an edit inside a skill reaches the index.
_MAX_DEPTH = 3
_SYSTEM = "macos" if sys.platform == "darwin" else sys.platform


@dataclass(frozen=True)
class Skill:
    folder: Path
    manifest: Manifest


@dataclass
class Library:
    skills: dict[str, Skill] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    versions: dict[str, Version] = field(default_factory=dict)  # Of all that was looked at.

    def get(self, name: str) -> Skill:
        """By its name, or by `category/name`. Raises `SkillError`."""
        wanted = name.strip().lower().rpartition("/")[2]
        if wanted not in self.skills:
            close = difflib.get_close_matches(wanted[:100], self.skills, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise SkillError(f"There is no skill {name[:100]!r}.{hint}")
        return self.skills[wanted]


def roots(home: Home, config: Config) -> list[str]:
    others = (home.path / os.path.expanduser(path) for path in config.skills.external_dirs)
    return [str(home.skills), *map(os.path.normpath, others)]


def find(home: Home, config: Config) -> Library:
    """Look at the disk as it is now. Of two skills with one name, the first found wins. Blocks."""
    library, folders = Library(), Folders.find(config.terminal, home)
    changeable = (str(folders.shared), str(folders.data), *folders.expand(config.terminal.writable))
    plantable = writable_folders(folders, changeable)

    def visit(folder: str, depth: int) -> None:
        library.versions[folder] = version(folder)
        manifest = f"{folder}/{MANIFEST}"
        real = os.path.realpath(manifest)
        # There the agent could write itself a skill that asks for any secret.
        if leaves_by_link(manifest, plantable) or (
            within(real, plantable) and not within(real, [str(home.root)])
        ):
            library.problems.append(f"{folder}: the agent can write there. Move it elsewhere.")
        elif depth and (found := version(manifest)):
            library.versions[manifest] = found
            _add(library, Path(folder), found)
        elif depth < _MAX_DEPTH:
            for entry in sorted(entries(folder), key=lambda entry: entry.name):
                if not entry.name.startswith(".") and os.path.isdir(entry.path):
                    visit(entry.path, depth + 1)

    for root in roots(home, config):
        visit(root, 0)
    return library


def _add(library: Library, folder: Path, found: Version) -> None:
    try:
        if len(library.skills) >= MAX_SKILLS:
            raise SkillError(f"there are already {MAX_SKILLS} skills. Remove some.")
        manifest = _read(folder, found)
        if other := library.skills.get(manifest.name):
            raise SkillError(f"{other.folder} has the same name. Rename one.")
        if manifest.platforms and _SYSTEM not in manifest.platforms:
            raise SkillError(f"it is for {', '.join(manifest.platforms)} only.")
        library.skills[manifest.name] = Skill(folder, manifest)
    except (SkillError, TextError, OSError) as error:
        library.problems.append(f"{folder}: {error}")


@lru_cache(maxsize=MAX_SKILLS)
def _read(folder: Path, _: Version) -> Manifest:
    manifest = parse(read_bytes(folder / MANIFEST, MAX_MANIFEST_BYTES), folder.name)
    if categories := injection.scan(manifest.description):  # That goes into every prompt.
        raise SkillError(injection.blocked(MANIFEST, categories))
    return manifest


class Index:
    """The list of skills in the system prompt. Most messages cost it one `stat` for each root."""

    def __init__(self, home: Home) -> None:
        self._home, self._library, self._text = home, Library(), ""
        self._config: Config | None = None
        self._roots: list[str] = []
        self._checked_at = 0.0

    async def section(self, context: ToolContext) -> str:
        config, known = context.config, self._library.versions
        thorough = time.monotonic() - self._checked_at > RECHECK_SECONDS
        if thorough:
            self._checked_at = time.monotonic()
        watched = known if thorough else self._roots
        if config is not self._config or any(version(path) != known[path] for path in watched):
            library = await asyncio.to_thread(find, self._home, config)
            for problem in set(library.problems) - set(self._library.problems):
                log.warning("skill not loaded", problem=problem)
            self._library, self._text = library, _listed(library)
            self._config, self._roots = config, roots(self._home, config)
        return self._text


def _listed(library: Library) -> str:
    if not library.skills:
        return ""
    width = max(MAX_INDEX_CHARACTERS // len(library.skills), 0)
    lines = [
        f"- {name}: {skill.manifest.description}"[: max(width, len(name) + 2)]
        for name, skill in library.skills.items()
    ]
    return "\n".join(["# Skills\nWhen one fits the task, load it with skill_view first.", *lines])


async def load_skills(
    names: Iterable[str], home: Home, config: Config, workspace: Workspace, role: Role
) -> str:
    """Open the skills to one conversation, and return their instructions for the model.

    Raises `SkillError`, and opens none, if one is missing.
    """
    library = await asyncio.to_thread(find, home, config)
    skills = [library.get(name) for name in names]
    return "\n\n".join(_open(skill, home, config, workspace, role) for skill in skills)


def _open(skill: Skill, home: Home, config: Config, workspace: Workspace, role: Role) -> str:
    manifest, owner, facts = skill.manifest, role is Role.OWNER, []
    workspace.skill_folders.add(skill.folder)
    # Whoever can run a command can print these, and they are the operator's.
    withheld = "is given to owners only"
    for name in manifest.variables:
        if owner and config.env.get(name) and not is_gateway_secret(name, config):
            workspace.passthrough.add(name)
            facts.append(f"${name} is set for commands and code.")
        else:
            facts.append(f"${name} {'is not available' if owner else withheld}.")
    for name in manifest.credential_files:
        if owner and not mounts.refusal(home, name):
            workspace.credential_files.add(name)
            facts.append(f"$GATEHOUSE_HOME/{name} can be read by commands, if it has been set up.")
        else:
            facts.append(f"The file {name} {'is not available' if owner else withheld}.")
    folder = str(skill.folder.resolve())
    if config.terminal.backend != "local":
        folder = f"$GATEHOUSE_HOME/{mounts.skill_name(home, skill.folder)}"
    if config.terminal.backend == "ssh":
        folder = "a folder that commands cannot reach"
    facts.append(f"Its own files are in {folder}; skill_view with file_path reads one.")
    return "\n".join([f"# Skill: {manifest.name}", *facts, "", manifest.body])
