"""Finding out which sandbox works on this machine, and entering it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from sandbox.base.view import Access, View, root_secrets
from sandbox.commands.environment import SYSTEM_PATH
from sandbox.local import bubblewrap

if TYPE_CHECKING:
    from landlockpy import Ruleset

# The Landlock versions that first offer each control.
FILES_ABI = 3  # Before it, any file could be truncated.
SIGNALS_ABI = 6  # Abstract sockets too.
SOCKETS_ABI = 9
UDP_ABI = 10


@dataclass(frozen=True)
class Entrance:
    """How to start one program: its arguments, and the restrictions that it inherits."""

    argv: Sequence[str]
    directory: str
    ruleset: "Ruleset | None" = None
    drop_capabilities: bool = False

    def restrict(self) -> None:
        """Restrict the calling thread, for good."""
        if self.ruleset:
            with self.ruleset:
                self.ruleset.restrict()
        if self.drop_capabilities:
            from sandbox.local.landlock import drop_capabilities

            drop_capabilities()

    def abandon(self) -> None:
        if self.ruleset:
            self.ruleset.close()


@dataclass(frozen=True)
class Mechanism:
    name: Literal["bubblewrap", "Landlock", "none"]
    program: str = ""
    abi: int = 0  # Landlock's version.
    trouble: str = ""  # Why bubblewrap is not in use, and the fix.
    secrets: tuple[str, ...] = ()

    def shortfall(self, network: bool) -> str:
        """Why this is not enough for `sandbox: required`. Empty if it is."""
        if self.name == "none":
            return self.trouble
        controls = {"signals": SIGNALS_ABI, "Unix sockets": SOCKETS_ABI}
        controls |= {} if network else {"all network traffic": UDP_ABI}
        missing = [control for control, abi in controls.items() if self.abi < abi]
        if self.name == "bubblewrap" or not missing:
            return ""
        return f"This kernel's Landlock cannot block {' or '.join(missing)}. {self.trouble}"

    def enter(self, view: View, argv: Sequence[str], directory: str, *, lasting: bool) -> Entrance:
        from sandbox.local import landlock

        if self.name == "Landlock":
            return Entrance(argv, directory, landlock.ruleset(view), drop_capabilities=True)
        words = bubblewrap.arguments(view, directory, lasting=lasting)
        scope = landlock.socket_scope() if view.network and self.abi >= SIGNALS_ABI else None
        return Entrance([self.program, *words, *argv], "/", scope)


def detect() -> Mechanism:
    """Try each mechanism for real. Blocks for some milliseconds."""
    if sys.platform != "linux":
        return Mechanism("none", trouble="It needs Linux; use `terminal.backend: docker` here.")
    abi = landlock_version()
    secrets = tuple(root_secrets()) if os.geteuid() == 0 else ()
    program = shutil.which("bwrap", path=SYSTEM_PATH)
    if not program:
        trouble = "Install bubblewrap (`apt install bubblewrap`) and restart."
    elif not (trouble := _try_bubblewrap(program)):
        return Mechanism("bubblewrap", program, abi, secrets=secrets)
    return Mechanism("Landlock" if abi >= FILES_ABI else "none", "", abi, trouble, secrets)


def landlock_version() -> int:
    from landlockpy import abi_version

    try:
        return abi_version()
    except OSError:  # A container's seccomp filter refuses the call.
        return 0


def _try_bubblewrap(program: str) -> str:
    view = View({"/": Access.READ, "/tmp": Access.HIDDEN}, "/", "/tmp", network=True)
    argv = [program, *bubblewrap.arguments(view, "/", lasting=False), "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(argv, env={}, input="", capture_output=True, text=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = type(error).__name__
    else:
        if not done.returncode:
            return ""
        reason = done.stderr.strip()[:200]
    return f"bubblewrap cannot start here ({reason}); allow it user namespaces and restart."
