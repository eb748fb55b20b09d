"""Another machine, over one shared OpenSSH connection."""

import asyncio
import os
import posixpath
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from approvals.actions import Place, Site
from core.config.schema import Config
from core.home import Home
from core.programs import DEFAULT_WORKSPACE
from sandbox.base.backend import BackendError, Launch, Workspace
from sandbox.commands.script import absolute, is_plain_path
from sandbox.remote.base import RemoteBackend, person
from sandbox.remote.program import BOOTSTRAP, Program
from sandbox.remote.shell import Command, Job, Shell, last_words

#: These come before ~/.ssh/config, so it cannot loosen them.
_OPTIONS = (
    *("BatchMode=yes", "StrictHostKeyChecking=yes", "NoHostAuthenticationForLocalhost=no"),
    *("ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes", "PermitLocalCommand=no"),
    *("RequestTTY=no", "RemoteCommand=none", "LogLevel=ERROR", "ConnectTimeout=10"),
    *("ServerAliveInterval=15", "ServerAliveCountMax=4"),
)
_WORD = re.compile(r"[\w.:%@\[\]][\w.:%@\[\]\\$-]*")
_REPORT_DROPPED = r"""
for name in $0; do
    eval "[ \"\${$name+set}\" ]" || echo "[The SSH server dropped $name. It needs AcceptEnv $name.]"
done
exec "$@"
"""
#: Outlives a backend, so that the first command after a change of settings has its directory.
_homes: dict[tuple[str, int], str] = {}


class SshBackend(RemoteBackend):
    name = "ssh"

    def __init__(self, config: Config, home: Home) -> None:
        super().__init__(config, home)
        self._connection = _Connection(config)
        user = self.settings.ssh_user
        self._account = (self._connection.target, self.settings.ssh_port)
        guess = "/root" if user == "root" else f"/home/{user}"  # Until the probe.
        self._user_home = _homes.get(self._account, guess)

    async def probe(self) -> None:
        found = (await self._connection.require("find the home folder", 'echo "$HOME"')).strip()
        if not is_plain_path(found):
            raise BackendError(f"The SSH user's home folder is not usable: {found[:200]!r}.")
        self._user_home = _homes[self._account] = found

    def site(self, workspace: Workspace) -> Site:
        chosen = "" if self.settings.cwd in (".", "auto") else self.settings.cwd
        shared = absolute(chosen or DEFAULT_WORKSPACE, self._user_home, self._user_home)
        private = posixpath.join(self._user_home, ".local/share/gatehouse-workspaces")
        whose = workspace.project or person(workspace)
        root = shared if whose == "owners" else f"{private}/{whose}"
        return Site(
            directory=root,
            user_home=self._user_home,
            writable=(root, "/tmp"),
            place=Place.HOST,
            has_host=False,
            backend=f"ssh {self._connection.target}",
        )

    def variables(self, launch: Launch) -> dict[str, str]:
        return dict(launch.env)

    async def open(self, workspace: Workspace) -> Shell:
        root = self.site(workspace).directory
        await self._connection.require(f"create {root}", 'umask 077; mkdir -p "$1"', root)
        return self._connection

    async def close(self) -> None:
        await super().close()
        await self._connection.hang_up()


class _Connection(Shell):
    def __init__(self, config: Config) -> None:
        self._settings = settings = config.terminal
        self.target = f"{settings.ssh_user}@{settings.ssh_host}".lstrip("@")
        self._ssh = Program(config, ["ssh"], "KRB5CCNAME", "Install the OpenSSH client.")
        self._folder = ""
        self._connecting = asyncio.Lock()

    async def start(self, job: Job) -> Command:
        await self._connect()
        if job.env:
            job = replace(job, argv=("sh", "-c", _REPORT_DROPPED, " ".join(job.env), *job.argv))
        words = self._words("ControlMaster=no", *(f"SendEnv={name}" for name in job.env))
        return await self._ssh.carry([*words, f"exec {shlex.join(BOOTSTRAP)}"], job, to_host=True)

    async def share(self, mounts: Mapping[Path, str]) -> None:
        """Credentials are not copied to a machine where other people's commands run too."""

    async def close(self) -> None:
        """Other conversations use it too. It ends by itself once none does."""

    async def hang_up(self) -> None:
        if self._folder:
            await self._ssh.call("-O", "exit", *self._words())
            await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

    async def _connect(self) -> None:
        settings = self._settings
        if not settings.ssh_host:
            raise BackendError("The ssh backend needs terminal.ssh_host (TERMINAL_SSH_HOST).")
        if not all(map(_WORD.fullmatch, filter(None, (settings.ssh_host, settings.ssh_user)))):
            raise BackendError(f"{self.target!r} is not a user and host that SSH can use.")
        async with self._connecting:
            if self._is_connected():
                return
            # The master passes on only variables that its own SendEnv covers. It runs no command,
            # so it sends none itself.
            persist = f"ControlPersist={int(settings.lifetime_seconds) + 1}"
            words = self._words("ControlMaster=yes", persist, "SendEnv=*")
            status, output = await self._ssh.call("-N", "-f", *words)
            if status:
                raise BackendError(self._explain(output))

    def _is_connected(self) -> bool:
        if not os.path.isdir(self._folder):  # A socket's path must be short, so not in the home.
            self._folder = tempfile.mkdtemp(prefix="gatehouse-ssh-", dir="/tmp")
        return os.path.exists(f"{self._folder}/socket")

    def _words(self, *more: str) -> list[str]:
        settings = self._settings
        options = [*_OPTIONS, f"ControlPath={self._folder}/socket", *more]
        if settings.ssh_key:
            options += [f"IdentityFile={_path(settings.ssh_key)}", "IdentitiesOnly=yes"]
        if settings.ssh_known_hosts:
            options += [f"UserKnownHostsFile={_path(settings.ssh_known_hosts)}"]
        if settings.ssh_port != 22:  # Otherwise ~/.ssh/config may choose.
            options += [f"Port={settings.ssh_port}"]
        return [*(f"-o{option}" for option in options), "--", self.target]

    def _explain(self, output: bytes) -> str:
        settings = self._settings
        host, port, file = settings.ssh_host, settings.ssh_port, settings.ssh_known_hosts
        own_file = f" -o UserKnownHostsFile={shlex.quote(file)}" if file else ""
        accept = f"run `ssh -p {port}{own_file} {self.target}` as the gateway's user"
        if b"IDENTIFICATION HAS CHANGED" in output:
            entry = shlex.quote(host if port == 22 else f"[{host}]:{port}")
            forget = f"ssh-keygen -R {entry}" + (f" -f {shlex.quote(file)}" if file else "")
            return (
                f"The host key of {host} has changed, so this may be another machine. "
                f"If you expected that, run `{forget}`, then {accept} and check the fingerprint."
            )
        if b"Host key verification failed" in output:
            return f"The host key of {host} is not known. Once, {accept} and check the fingerprint."
        refused = b"Permission denied" in output
        fix = " Set terminal.ssh_key to a key that it accepts and that needs no passphrase."
        return f"Cannot connect to {self.target}: {last_words(output)}{fix if refused else ''}"


def _path(text: str) -> str:
    """As an option's value, where spaces separate and `%` expands."""
    path = Path.home() / os.path.expanduser(text)
    return '"' + re.sub(r'["\\]', r"\\\g<0>", str(path)).replace("%", "%%") + '"'
