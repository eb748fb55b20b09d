"""Finding out which sandbox works on this machine, and entering it."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from sandbox.base.backend import BackendError
from sandbox.base.folders import INSTALLATION
from sandbox.base.view import Access, View, root_secrets
from sandbox.commands.environment import SYSTEM_PATH
from sandbox.local import bubblewrap, remedies, sockets

if TYPE_CHECKING:
    from landlockpy import Ruleset
    from seccompy import Filter

# The Landlock versions that first offer each control.
OLDEST_ABI = 2  # Before it, no file could be moved to another folder.
TRUNCATION_ABI = 3
SIGNALS_ABI = 6  # Abstract sockets too.
SOCKETS_ABI = 9
UDP_ABI = 10

#: Printed from inside, before the program. Whatever ends without it has run nothing.
ARRIVED = "[in the sandbox]"
_ANNOUNCE = ("/bin/sh", "-c", f'printf "{ARRIVED}"; exec "$@"', "sh")
_SILENT = "no answer in 20 s"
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
            return self.trouble or "No sandbox works here."
        controls = {"signals": SIGNALS_ABI, "Unix sockets": SOCKETS_ABI}
        controls |= {} if network else {"all network traffic": UDP_ABI}
        missing = [control for control, abi in controls.items() if self.abi < abi]
        if self.name == "bubblewrap" or self.seccomp or not missing:
            return ""
        return (
            f"This kernel's Landlock cannot block {' or '.join(missing)}, and seccomp does not "
            f"work here. {self.trouble}"
        )

    def enter(
        self, view: View, argv: Sequence[str], directory: str, *, lasting: bool, wary: bool = False
    ) -> Entrance:
        """`wary` closes all Unix sockets instead of covering each, which nobody can upset."""
        from sandbox.local import landlock, seccomp

        argv = [*_ANNOUNCE, *argv]
        if self.name == "Landlock":
            return self._enter_landlock(view, argv, directory)
        covered = None if wary and self.seccomp else sockets.in_sight(view)
        if covered is None and not self.seccomp:
            raise BackendError("Not run: other programs' Unix sockets could not all be hidden.")
        words = bubblewrap.arguments(view, directory, lasting=lasting, sockets=covered or ())
        scope = landlock.socket_scope() if view.network and self.abi >= SIGNALS_ABI else None
        # No network namespace holds the sockets between a virtual machine and its host.
        families = [] if view.network else [socket.AF_VSOCK]
        closed = None
        if self.seccomp and (covered is None or families):
            closed = seccomp.closing(unix_sockets=covered is None, families=families)
        return Entrance([*view.namespace, self.program, *words, *argv], "/", scope, filter=closed)

    def _enter_landlock(self, view: View, argv: Sequence[str], directory: str) -> Entrance:
        """seccomp closes what this version of Landlock leaves open."""
        from sandbox.local import landlock, seccomp, signals

        closed, old = None, self.abi < SOCKETS_ABI
        if self.seccomp and (old or not view.network):
            closed = seccomp.closing(
                unix_sockets=old,
                families=[] if view.network else [socket.AF_INET, socket.AF_INET6, socket.AF_VSOCK],
                truncation=self.abi < TRUNCATION_ABI,
                others_limits=old,
            )
        if self.seccomp and self.abi < SIGNALS_ABI:
            argv = signals.command(INSTALLATION, argv)
        rules = landlock.ruleset(view, self.abi)
        return Entrance(argv, directory, rules, drop_capabilities=True, filter=closed)


def detect() -> Mechanism:
    """Try each mechanism for real. Blocks for some milliseconds."""
    if sys.platform != "linux":
        return Mechanism("none", trouble="It needs Linux. Use `terminal.backend: docker` here.")
    from sandbox.local import seccomp

    abi, filters = landlock_version(), seccomp.available()
    secrets = tuple(root_secrets()) if os.geteuid() == 0 else ()
    program = shutil.which("bwrap", path=SYSTEM_PATH)
    trouble = _try_bubblewrap(program) if program else remedies.for_missing()
    if program and not trouble:
        return Mechanism("bubblewrap", program, abi, secrets=secrets, seccomp=filters)
    plain = Mechanism("Landlock", "", abi, trouble, secrets)
    if abi >= OLDEST_ABI and filters and _works(filtered := replace(plain, seccomp=True)):
        return filtered
    return plain if abi >= TRUNCATION_ABI and _works(plain) else replace(plain, name="none")


def landlock_version() -> int:
    from landlockpy import abi_version

    try:
        return abi_version()
    except OSError:  # A container's seccomp filter refuses the call.
        return 0


def _try_bubblewrap(program: str) -> str:
    """Why it does not work, and the fix; or nothing."""
    view = View({"/": Access.READ, "/tmp": Access.HIDDEN}, "/", "/tmp", network=True)
    argv = [program, *bubblewrap.arguments(view, "/", lasting=False), "/bin/sh", "-c", ":"]
    for _ in range(_PROBES):
        if not (error := _failure(Entrance(argv, "/"))):
            return ""
        if error == _SILENT:
            break
    return remedies.for_error(error)


def _works(landlock: Mechanism) -> bool:
    view = View({"/": Access.READ}, "/", "/tmp", network=True)
    try:
        entrance = landlock.enter(view, ["/bin/sh", "-c", ":"], "/", lasting=False)
    except OSError:
        return False
    with ThreadPoolExecutor(1) as own_thread:  # It stays restricted.
        return not own_thread.submit(_failure, entrance).result()


def _failure(entrance: Entrance) -> str:
    try:
        entrance.restrict()
        done = subprocess.run(entrance.argv, env={}, input=b"", capture_output=True, timeout=20)
    except subprocess.TimeoutExpired:
        return _SILENT
    except OSError as error:
        return str(error)
    if not done.returncode:
        return ""
    return done.stderr.decode(errors="replace").strip() or f"exit {done.returncode}"
