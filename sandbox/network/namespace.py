"""A network namespace whose only way out is three sockets that the gateway holds."""

import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

from sandbox.base.backend import BackendError
from sandbox.commands.environment import SYSTEM_PATH
from sandbox.network import holder

START_SECONDS = 60
_PACKAGES = {"unshare": "util-linux", "nsenter": "util-linux", "ip": "iproute2", "nft": "nftables"}
_NET_AND_SYS_ADMIN = 1 << 12 | 1 << 21


class Namespace:
    """Every method blocks. Failures raise `BackendError`, with the cause and the fix."""

    def __init__(self) -> None:
        unshare, nsenter, ip, nft = _programs()
        # In a user namespace, root would lose sight of other users' folders.
        own_user = not _is_privileged()
        argv = [unshare, "--net", *("--user", "--map-current-user", "--keep-caps") * own_user]
        argv += [os.path.realpath(sys.executable), "-I", "-S", holder.__file__, ip, nft]
        self._lock = threading.Lock()
        self._channel, theirs = socket.socketpair()
        self._channel.settimeout(START_SECONDS)
        with theirs:
            self._holder = subprocess.Popen(
                argv,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env={},
                start_new_session=True,
            )
        try:
            self.listener, self.dns, self.table = self._receive(3)
        except OSError:
            said = self._end().strip().splitlines() or ["no answer"]
            reason = said[-1] if said[0].startswith("Traceback") else said[0]
            raise BackendError(
                f"A network namespace cannot be set up here ({reason[:200]}). It needs user "
                "namespaces, and the kernel's nf_tables and nft_tproxy modules."
            ) from None
        #: Put these words before a program to start it in the namespace.
        self.entry = (
            *(nsenter, f"--target={self._holder.pid}", "--net"),
            *("--user", "--preserve-credentials") * own_user,
            "--",
        )

    @property
    def can_be_entered(self) -> bool:
        """The holder is reaped only by `close`, so its id never names another process."""
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return os.waitid(os.P_PID, self._holder.pid, flags) is None

    def new_socket(self, family: socket.AddressFamily) -> socket.socket:
        """One that connects from inside. Raises `OSError`."""
        with self._lock:
            self._channel.send(bytes([family]))
            return self._receive(1)[0]

    def close(self) -> None:
        for each in (self.listener, self.dns, self.table):
            each.close()
        self._end()

    def _receive(self, count: int) -> list[socket.socket]:
        descriptors = socket.recv_fds(self._channel, 1, count)[1]
        sockets = [socket.socket(fileno=descriptor) for descriptor in descriptors]
        if len(sockets) != count:
            raise ConnectionError("the namespace's holder has ended")
        for each in sockets:
            each.set_inheritable(False)
            each.setblocking(False)
        return sockets

    def _end(self) -> str:
        self._channel.close()
        self._holder.kill()
        return self._holder.communicate()[1].decode(errors="replace")


def trouble() -> str:
    """Why no gate can be built here, with the fix. Empty if one can. Tries it for real."""
    if sys.platform != "linux":
        return "It needs Linux."
    try:
        namespace = Namespace()
    except (BackendError, OSError) as error:
        return str(error)
    namespace.close()
    return ""


def _programs() -> list[str]:
    found = {name: shutil.which(name, path=SYSTEM_PATH) or "" for name in _PACKAGES}
    if missing := sorted({_PACKAGES[name] for name, path in found.items() if not path}):
        raise BackendError(f"Install {' and '.join(missing)} (`apt install {' '.join(missing)}`).")
    return list(found.values())


def _is_privileged() -> bool:
    effective = re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[0]
    return os.geteuid() == 0 and int(effective, 16) & _NET_AND_SYS_ADMIN == _NET_AND_SYS_ADMIN
