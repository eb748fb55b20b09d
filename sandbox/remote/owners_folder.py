"""Whether the owners' containers work in `terminal.cwd`, or in a folder of gatehouse's own."""

import os
from pathlib import Path

from core.config.terminal import TerminalSettings
from core.home import Home
from sandbox.base.folders import Folders, gateway_code, within
from sandbox.base.view import entries
from sandbox.remote.base import USER_HOME, WORKSPACE

#: Left beside gatehouse's own folder while no `terminal.cwd` is set: a later one is then meant.
FOLLOWS_CWD = "follows-cwd"


def names_a_folder(settings: TerminalSettings) -> bool:
    """Hermes writes these for "not chosen", and for folders inside the container."""
    return os.path.normpath(settings.cwd) not in (".", "auto", WORKSPACE, USER_HOME)


def obstacle(settings: TerminalSettings, home: Home, own: Path) -> str:
    """Why `terminal.cwd` cannot be mounted; or nothing. `own` holds gatehouse's own folder."""
    folders = Folders.find(settings, home)
    cwd = str(folders.shared)
    guarded = (str(home.root), *folders.stores(), *gateway_code())
    private = [os.path.realpath(path) for path in guarded]
    if within(cwd, private) or any(within(path, [cwd]) for path in private):
        return "it would show the container credentials or the gateway's own files"
    # Earlier versions ignored the setting, and an upgrade must not take away anyone's files.
    if not os.path.exists(own / FOLLOWS_CWD) and any(entries(str(own / "workspace"))):
        return "this folder holds earlier files. Move them there, and restart"
    return ""
