"""Finding out which sandbox works on this machine, and entering it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from sandbox.base.backend import BackendError
from sandbox.base.view import Access, View, root_secrets
from sandbox.commands.environment import SYSTEM_PATH
from sandbox.local import bubblewrap, sockets

if TYPE_CHECKING:
    from landlockpy import Ruleset
    from seccompy import Filter

# The Landlock versions that first offer each control.
FILES_ABI = 3  # Before it, any file could be truncated.
SIGNALS_ABI = 6  # Abstract sockets too.
SOCKETS_ABI = 9
UDP_ABI = 10

#: Printed from inside, before the program. Whatever ends without it has run nothing.
ARRIVED = "[in the sandbox]"
_ANNOUNCE = ("/bin/sh", "-c", f'printf "{ARRIVED}"; exec "$@"', "sh")
_PROBES = 3  # A mount that goes away just then fails one.


@dataclass(frozen=True)
class Entrance:
    """How to start one program: its arguments, and the restrictions that it inherits."""

    argv: Sequence[str]
    directory: str
    ruleset: "Ruleset | None" = None
    drop_capabilities: bool = False
    filter: "Filter | None" = None

    def restrict(self) -> None:
        """Restrict the calling thread, for good."""
        if self.ruleset:
            with self.ruleset:
                self.ruleset.restrict()
        if self.drop_capabilities:
            from sandbox.local.landlock import drop_capabilities

            drop_capabilities()
        if self.filter:
            self.filter.load()


@dataclass(frozen=True)
class Mechanism:
    name: Literal["bubblewrap", "Landlock", "none"]
    program: str = ""
    abi: int = 0  # Landlock's version.
    trouble: str = ""  # Why bubblewrap is not in use, and the fix.
    secrets: tuple[str, ...] = ()
    seccomp: bool = False  # Whether system call filters work.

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

    def enter(
        self, view: View, argv: Sequence[str], directory: str, *, lasting: bool, wary: bool = False
    ) -> Entrance:
        """`wary` closes all Unix sockets instead of covering each, which nobody can upset."""
        from sandbox.local import landlock, seccomp

        argv = [*_ANNOUNCE, *argv]
        if self.name == "Landlock":
            return Entrance(argv, directory, landlock.ruleset(view), drop_capabilities=True)
        covered = None if wary and self.seccomp else sockets.in_sight(view)
        if covered is None and not self.seccomp:
            raise BackendError("Not run: other programs' Unix sockets could not all be hidden.")
        words = bubblewrap.arguments(view, directory, lasting=lasting, sockets=covered or ())
        scope = landlock.socket_scope() if view.network and self.abi >= SIGNALS_ABI else None
        closed = seccomp.closing(unix_sockets=True) if covered is None else None
        return Entrance([self.program, *words, *argv], "/", scope, filter=closed)


def detect() -> Mechanism:
    """Try each mechanism for real. Blocks for some milliseconds."""
    if sys.platform != "linux":
        return Mechanism("none", trouble="It needs Linux; use `terminal.backend: docker` here.")
    from sandbox.local import seccomp

    abi = landlock_version()
    secrets = tuple(root_secrets()) if os.geteuid() == 0 else ()
    program = shutil.which("bwrap", path=SYSTEM_PATH)
    if not program:
        trouble = "Install bubblewrap (`apt install bubblewrap`) and restart."
    elif not (trouble := _try_bubblewrap(program)):
        return Mechanism("bubblewrap", program, abi, secrets=secrets, seccomp=seccomp.available())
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
    for _ in range(_PROBES):
        try:
            done = subprocess.run(argv, env={}, input=b"", capture_output=True, timeout=20)
        except (OSError, subprocess.TimeoutExpired) as error:
            reason = type(error).__name__
            break
        if not done.returncode:
            return ""
        reason = done.stderr.decode(errors="replace").strip()[:200]
    return f"bubblewrap cannot start here ({reason}); allow it user namespaces and restart."
