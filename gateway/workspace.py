"""Whether the owners' workspace can be used, found out without making it."""

import os

from core.config.schema import Config
from core.home import Home
from sandbox.folders import Folders


def workspace_fault(home: Home, config: Config) -> str:
    """The cause, with its fix; or nothing."""
    if config.terminal.backend != "local":
        return ""
    folders = Folders.find(config.terminal, home)
    nearest = next(filter(os.path.exists, (folders.shared, *folders.shared.parents)))
    if not nearest.is_dir():
        return (
            f"{nearest} is a file, so it cannot hold the workspace. Set terminal.cwd to a folder."
        )
    return folders.fault(home)
