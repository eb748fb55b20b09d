"""The inside of a stand-in container or cloud sandbox.

Commands really run, in namespaces of their own with no network. They can write only to folders
of the test.
"""

import asyncio
import json
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE

from tests.support import need_root, program

ENV = {"PATH": "/usr/bin:/bin", "HOME": "/root"}


class Jail:
    def __init__(self, folder):
        need_root()
        self.folder = folder
        self._holder = None
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("root", "tmp"):
            (folder / name).mkdir(exist_ok=True)

    @property
    def running(self):
        return self._holder is not None

    async def start(self, *mounts):
        words = ["--bind", self.folder, "/", "--proc", "/proc", "--dev", "/dev"]
        for name in ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives"):
            words += ["--ro-bind-try", name, name]
        self._holder = await asyncio.create_subprocess_exec(
            *(program("bwrap"), "--unshare-pid", "--unshare-net", "--die-with-parent"),
            *(*words, *mounts, "--info-fd", "2", "sh", "-c", "echo ready; exec cat"),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=ENV,
        )
        self._pid = json.loads(await self._holder.stderr.readuntil(b"}"))["child-pid"]
        assert await self._holder.stdout.readline(), await self._holder.stderr.read()

    async def run(self, argv, env=None, stdin=DEVNULL, stderr=DEVNULL):
        assert self.running
        return await asyncio.create_subprocess_exec(
            *(program("nsenter"), f"--target={self._pid}", "-m", "-p", "-n", "-r", "-w"),
            # If nsenter forked, it would stop when its child is stopped, and never reap it.
            *("--no-fork", "sh", "-c", '"$@"; exit $?', "sh", *argv),
            stdin=stdin,
            stdout=PIPE,
            stderr=stderr,
            env={**ENV, **(env or {})},
            start_new_session=True,
        )

    def write(self, path, data):
        target = (self.folder / path.lstrip("/")).resolve()
        assert target.is_relative_to(self.folder)
        target.write_bytes(data)

    async def stop(self):
        holder, self._holder = self._holder, None
        if holder:
            os.kill(self._pid, signal.SIGKILL)
            await holder.communicate(b"")
