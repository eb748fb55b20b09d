"""The gateway under the machine's service manager."""

import sys
from pathlib import Path

from core.errors import GatehouseError
from core.home import Home
from gatehouse.service.base import Service
from gatehouse.service.systemd import Systemd


def choose(home: Home, *, system: bool) -> Service:
    if sys.platform != "darwin":
        return Systemd(home, system=system)
    from gatehouse.service.launchd import Launchd

    if system:
        raise GatehouseError("--system needs systemd. Leave it out to install a launch agent.")
    return Launchd(home)


def find(home: Home) -> Service | None:
    """The service that is installed for this home. It only reads files."""
    for system in (False, True)[: 1 if sys.platform == "darwin" else 2]:
        served = choose(home, system=system).installed_for()
        # Under sudo the default home is root's, while the one meant is the service's.
        if served and (served == home or (system and is_unused_default(home))):
            return choose(served, system=system)
    return None


def shared(home: Home) -> Service | None:
    """The default profile's service, if it runs this other profile too."""
    service = find(Home(home.root)) if home.path != home.root else None
    return service if service and service.home.path == home.root and service.all_profiles else None


def is_unused_default(home: Home) -> bool:
    return home.root == (Path.home() / ".gatehouse").resolve() and not home.config.exists()
