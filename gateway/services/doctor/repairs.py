"""The fixes that are safe to apply unasked. None changes a setting or deletes anything."""

import asyncio
import os
from collections.abc import Iterator

from approvals.scanners import tirith
from core.checks import Check
from core.config.source import load
from core.errors import ConfigError, GatehouseError
from core.home import Home
from gateway.services.doctor import files


def repair(home: Home) -> Iterator[Check]:
    """Blocks. Yields what was done, or a failure for what could not be."""
    if files.home_folder(home):
        return
    for exposure in list(files.exposures(home)):
        yield _close(exposure)
    try:
        config = load(home)
    except ConfigError:
        return  # The checks that follow report it.
    if "doctor --fix" in tirith.Tirith(home).status(config).fix:
        try:
            yield Check("repair", "ok", f"installed {asyncio.run(tirith.install(home))}")
        except GatehouseError as error:
            fix = "To do without it: gatehouse config set security.tirith_enabled false"
            yield Check("repair", "failure", str(error), fix)


def _close(exposure: files.Exposure) -> Check:
    path, _, mode, owner = exposure
    try:
        # Root may be doing this in another user's folder, where a link could lead anywhere.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            if owner is not None and os.fstat(descriptor).st_nlink > 1 and not path.is_dir():
                raise PermissionError(0, "it has a second name elsewhere")
            os.fchmod(descriptor, mode)
            os.fchown(descriptor, -1 if owner is None else owner, -1)
        finally:
            os.close(descriptor)
    except OSError as error:
        why = "it is a link" if path.is_symlink() else error.strerror
        return Check("repair", "failure", f"{path} was not changed: {why}", "Change it by hand.")
    given = "" if owner is None else f" and owner {owner}"
    return Check("repair", "ok", f"gave {path} mode {mode:o}{given}")
