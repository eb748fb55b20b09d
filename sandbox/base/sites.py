"""Describing a place to the gate, from the settings alone."""

from pathlib import Path

from approvals.actions import Place, Site
from core.config.schema import Config
from core.home import Home
from sandbox.base.folders import Folders, gateway_code


def gateway_paths(home: Home) -> tuple[str, ...]:
    return tuple(dict.fromkeys((str(home.path), str(home.root), *gateway_code())))


def default_site(config: Config, home: Home, directory: str | Path | None = None) -> Site:
    """An owner's site if the configured backend works. `directory` counts as the workspace."""
    settings = config.terminal
    folders = Folders.find(settings, home)
    workspace = str(Path(directory).absolute() if directory else folders.shared)
    local = settings.backend == "local"
    on_host = settings.sandbox == "off" if local else settings.backend == "ssh"
    return Site(
        directory=workspace,
        user_home=str(folders.user_home),
        gateway_paths=gateway_paths(home),
        writable=(workspace, *folders.expand(settings.writable), "/tmp"),
        hidden=(str(home.root), *folders.stores()),
        readable=folders.expand(settings.readable),
        place=Place.HOST if on_host else Place.SANDBOX,
        has_host=local and not on_host,
        backend=settings.backend,
    )
