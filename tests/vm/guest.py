"""A Debian server under QEMU. It has no way out, and is reached by SSH from loopback.

`python -m tests.vm.guest` stops a guest that was kept. With `USER [COMMAND]` it logs in to it.
"""

import asyncio
import hashlib
import os
import re
import shutil
import socket
import subprocess
import sys
from asyncio.subprocess import DEVNULL, PIPE, STDOUT

from tests.support import ROOT, until
from tests.vm.images import CACHE

FOLDER = CACHE / f"guest-{hashlib.sha256(bytes(ROOT.resolve())).hexdigest()[:8]}"
PATIENCE = 400  # Seconds. Like every deadline here, it only ends a test that has failed.
# The second line only spares the emulator work.
_BOOT = (
    "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet no_timer_check panic=-1 "
    "mitigations=off norandmaps nokaslr init_on_alloc=0 audit=0 nowatchdog"
)
_SSH = f"""
HostName 127.0.0.1
IdentityFile {FOLDER}/system/key
IdentitiesOnly yes
BatchMode yes
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
LogLevel error
ControlPath {FOLDER}/ssh-%r
"""


class Guest:
    def __init__(self, images, *, keep):
        self._images, self._keep = images, keep
        self._forwards = {}
        self._connection = None

    async def start(self):
        """Take up the guest that was kept, or else boot a fresh one."""
        disks = {"system": self._images.system, "python": self._images.python}
        same = all((FOLDER / name).resolve() == path.resolve() for name, path in disks.items())
        if self._keep and same and _is_on() and (FOLDER / "ssh_config").exists():
            await self._connect()
            return
        discard()
        FOLDER.mkdir()
        for name, path in disks.items():
            (FOLDER / name).symlink_to(path)
            backing = ("-b", path / "disk.img", "-F", "raw", FOLDER / f"{name}.qcow2")
            subprocess.run(["qemu-img", "create", "-q", "-f", "qcow2", *backing], check=True)
        await self.power_on()

    async def close(self):
        await self._disconnect()
        if not self._keep:
            discard()

    async def run(self, script, *, user="root", input=b"", status=0):
        """The output of a script, which must end with `status` unless that is None.

        Anyone but root logs in for it and out again, as an operator would.
        """
        process = await asyncio.create_subprocess_exec(
            *_ssh(user), script, stdin=PIPE, stdout=PIPE, stderr=STDOUT
        )
        output = (await process.communicate(input))[0].decode(errors="replace").strip()
        assert status in (None, process.returncode), f"{script}\n{process.returncode}: {output}"
        return output

    async def until(self, script):
        """Wait for a script to succeed."""
        await self.run(f"until {script}; do (( SECONDS < {PATIENCE} )) || exit 1; sleep 1; done")

    async def forward(self, port, url):
        """Put a server of this process on the guest's loopback, across reboots too."""
        self._forwards[port] = f"-R127.0.0.1:{port}:127.0.0.1:{url.split(':')[2].split('/')[0]}"
        subprocess.run([*_ssh("root", "-Oforward", self._forwards[port])], check=True)

    async def cut_power(self):
        """What the guest had not written to its disks is lost."""
        _monitor("quit")
        await until(lambda: not _is_on())

    async def power_on(self):
        await self._disconnect()
        (FOLDER / "ssh_config").unlink(missing_ok=True)
        (FOLDER / "console.txt").write_text("")
        argv = [
            *(() if self._keep else ("setpriv", "--pdeathsig=KILL")),
            *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot"),
            *("-machine", "q35", "-accel", "tcg", "-cpu", "Nehalem,+rdrand"),
            *("-smp", "2", "-m", "3G", "-kernel", "system/vmlinuz", "-append", _BOOT),
            *("-nic", "user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:0-:22"),
            *("-serial", "file:console.txt", "-monitor", "unix:monitor,server,nowait"),
            *("-pidfile", "pid", "-device", "nvme,serial=disks"),
        ]
        for number, name in enumerate(("system", "python"), 1):
            argv += ["-drive", f"id={name},file={name}.qcow2,if=none,cache=unsafe"]
            argv += ["-device", f"nvme-ns,drive={name},nsid={number}"]
        with (FOLDER / "qemu.txt").open("w") as log:
            qemu = subprocess.Popen(
                argv, cwd=FOLDER, stdin=DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        await until(
            lambda: "ssh is up" in _console() or qemu.poll() is not None, _console, PATIENCE
        )
        assert qemu.poll() is None, _console()
        port = re.search(r"HOST_FORWARD\] +\d+ +127.0.0.1 +(\d+)", _monitor("info usernet"))[1]
        (FOLDER / "ssh_config").write_text(f"Port {port}{_SSH}")
        await self._connect()

    async def _connect(self):
        # It ends with its input, and so with this process.
        self._connection = await asyncio.create_subprocess_exec(
            *_ssh("root", "-M", *self._forwards.values()), "echo; cat", stdin=PIPE, stdout=PIPE
        )
        assert await self._connection.stdout.readline(), _console()

    async def _disconnect(self):
        if self._connection and self._connection.returncode is None:
            self._connection.terminate()
            await self._connection.wait()


def discard():
    if _is_on():
        _monitor("quit")
    shutil.rmtree(FOLDER, ignore_errors=True)


def _ssh(user, *options):
    return ["ssh", "-F", str(FOLDER / "ssh_config"), *options, f"{user}@guest"]


def _is_on():
    """QEMU locks its pid file for as long as it lives."""
    try:
        with (FOLDER / "pid").open("r+") as pid:
            os.lockf(pid.fileno(), os.F_TEST, 0)
    except (BlockingIOError, PermissionError):
        return True
    except FileNotFoundError:
        return False
    return False


def _console():
    return "".join(path.read_text(errors="replace") for path in FOLDER.glob("*.txt"))


def _monitor(command):
    with socket.socket(socket.AF_UNIX) as monitor:
        monitor.connect(str(FOLDER / "monitor"))
        monitor.sendall(f"{command}\n".encode())
        said = b""
        while said.count(b"(qemu)") < 2 and (more := monitor.recv(65536)):
            said += more
    return said.decode()


if __name__ == "__main__":
    if sys.argv[1:]:
        os.execvp("ssh", [*_ssh(sys.argv[1]), *sys.argv[2:]])
    discard()
