"""Finding the programs that the gateway itself starts, never where a sandbox could plant one."""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from glob import escape, glob
from pathlib import Path

from core.config.terminal import TerminalSettings

# Both are under the user's home.
DEFAULT_WORKSPACE = "gatehouse-workspace"
PRIVATE_WORKSPACES = ".local/share/gatehouse-workspaces"
_NOT_ORDINARY = re.compile(rf"\.|bin$|{DEFAULT_WORKSPACE}")


def writable_parts(user_home: Path, paths: Iterable[str]) -> list[str]:
    """Real paths. Of one that holds the user's home, only the home's ordinary folders remain.

    Start-up files, dot folders and `~/bin` are run by the host sooner or later.
    """
    found = []
    for path in map(os.path.realpath, paths):
        if not f"{user_home}/".startswith(path.rstrip("/") + "/"):
            found.append(path)
        elif user_home != user_home.parent:
            with suppress(OSError), os.scandir(user_home) as entries:
                found += [
                    entry.path
                    for entry in entries
                    if entry.is_dir(follow_symlinks=False) and not _NOT_ORDINARY.match(entry.name)
                ]
    return found


def plantable(terminal: TerminalSettings) -> list[str]:
    """Every folder that a sandbox with these settings, or with the default ones, can write to."""
    user_home = Path.home().resolve()
    chosen = [] if terminal.cwd in ("", ".", "auto") else [terminal.cwd]
    names = (DEFAULT_WORKSPACE, PRIVATE_WORKSPACES, *chosen, *terminal.writable)
    paths = [str(user_home / os.path.expanduser(name)) for name in names]
    paths += glob(f"{escape(str(user_home))}/{DEFAULT_WORKSPACE}-*")
    return writable_parts(user_home, paths)


def search_path(terminal: TerminalSettings, folders: Iterable[str] | None = None) -> str:
    """The gateway's `PATH`, or these folders, less relative and plantable entries."""
    unsafe = plantable(terminal)
    entries = os.get_exec_path() if folders is None else folders
    kept = [entry for entry in entries if os.path.isabs(entry) and not _inside(entry, unsafe)]
    return os.pathsep.join(kept) or os.defpath


def find(name: str, terminal: TerminalSettings, folders: Iterable[str] | None = None) -> str | None:
    """A name with a slash is the operator's own choice, and is taken as it is."""
    if "/" in name:
        return shutil.which(name)
    unsafe, entries = plantable(terminal), search_path(terminal, folders).split(os.pathsep)
    found = filter(None, (shutil.which(name, path=entry) for entry in entries))
    return next((path for path in found if not _inside(path, unsafe)), None)


def _inside(path: str, folders: list[str]) -> bool:
    spellings = (Path(os.path.normpath(path)), Path(os.path.realpath(path)))
    return any(each.is_relative_to(folder) for each in spellings for folder in folders)
