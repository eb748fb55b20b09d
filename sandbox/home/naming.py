"""Which home a name means: in a program's variables, in a command's words and in a file tool."""

import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path

from approvals.actions import Action, Place, Site
from sandbox.base.folders import CREDENTIAL_STORES
from sandbox.base.view import Access, View
from sandbox.home.plan import belongs_to_tools

#: Where these name a folder that cannot be written, a tool does better with its default.
_STORAGE = re.compile(
    r"XDG_(DATA|STATE)_HOME|(CARGO|GRADLE_USER|PNPM|PIPX)_HOME|GOPATH|GOBIN|.*CACHE(_DIR|_FOLDER)?",
    re.I,
)
#: No others follow the home: bubblewrap itself starts on the host, and heeds LD_LIBRARY_PATH.
_FOLDERS = re.compile(r".*(HOME|DIR|ROOT|PREFIX|CONFIG|CONFIG_FILE|INSTALL)", re.I)
_INSTALLED = (".local/bin", ".cargo/bin", "go/bin")
_IN_HOME = re.compile(r"""(?:(?<![\w/])~|\$HOME\b|\$\{HOME\})["']?(?:/["']?([^\s/"';|&<>()]*))?""")


def variables(env: Mapping[str, str], view: View, home: Path) -> dict[str, str]:
    """Point programs at the workspace's home."""

    def moved(path: str) -> str:
        name = path.removeprefix(f"{view.user_home}/")
        ours = name != path and ":" not in name and belongs_to_tools(name.partition("/")[0])
        return f"{home}/{name}" if ours and view.access(path) is not Access.WRITE else path

    def is_closed(path: str) -> bool:
        absolute = path.startswith("/") and moved(path) == path
        return absolute and view.access(os.path.realpath(path)) is not Access.WRITE

    kept = {
        name: moved(value) if _FOLDERS.fullmatch(name) or _STORAGE.fullmatch(name) else value
        for name, value in env.items()
        if not (_STORAGE.fullmatch(name) and is_closed(value))
    }
    if "PATH" in env:  # Last, so that they shadow nothing.
        folders = env["PATH"].split(":")
        folders += [*map(moved, folders), *(f"{home}/{name}" for name in _INSTALLED)]
        kept["PATH"] = ":".join(dict.fromkeys(folders))
    if not view.stand_ins:  # Java goes by the list of users and by /tmp, not by HOME and TMPDIR.
        ours = f'-Duser.home="{home}" -Djava.io.tmpdir="{view.temporary}"'
        kept["JAVA_TOOL_OPTIONS"] = f"{env.get('JAVA_TOOL_OPTIONS', '')} {ours}".lstrip()
    return {**kept, "HOME": str(home)}


def tilde(action: Action, site: Site, home: Path) -> str:
    """The real home, if a sandboxed command names with `~` only what belongs to a person.

    The workspace's home has links to that, which `find ~` and `du ~/photos` would not follow.
    """
    if not site.has_host or action.place is Place.HOST or "HOME=" in action.text:
        return ""
    names = set(_IN_HOME.findall(action.text))
    of_tools = any(map(belongs_to_tools, names.difference(CREDENTIAL_STORES)))
    own = of_tools or any(_is_own(home / name) for name in names if name)
    return site.user_home if names and not own else ""


def _is_own(path: Path) -> bool:
    """Whether an entry of the workspace's home is more than a link to the real one."""
    return os.path.lexists(path) and not os.path.islink(path)


def for_file_tool(path: str, user_home: str, home: Path, *, changing: bool) -> str:
    """For a path that was given with `~`: the workspace's version, if commands see another.

    A change to what the real home has is meant for the real home, and commands then see it too.
    """
    if not path.startswith(f"{user_home}/"):
        return path
    name = Path(path).relative_to(user_home)
    if changing:
        nearest = next(step for step in (name, *name.parents) if os.path.lexists(home / step))
        differs = not os.path.lexists(path) and not os.path.lexists(user_home / nearest)
    else:
        differs = _version(home / name) not in (None, _version(Path(path)))
    return str(home / name) if differs else path


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_ino if stat.S_ISDIR(status.st_mode) else status.st_size), status.st_mtime_ns
