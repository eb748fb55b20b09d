"""A hardened Docker container for each conversation."""

import os
import re
from pathlib import Path

import structlog

from core.config.schema import Config
from core.home import Home
from sandbox.base.backend import BackendError, Launch, Workspace
from sandbox.commands.environment import shareable
from sandbox.remote.base import SHARED, USER_HOME, WORKSPACE, person
from sandbox.remote.container import Container, ContainerBackend
from sandbox.remote.docker_isolation import flags, is_isolated
from sandbox.remote.program import Program
from sandbox.remote.shell import last_words

log = structlog.get_logger()

_HARDENING = (
    "--cap-drop=ALL",
    "--cap-add=DAC_OVERRIDE",  # Root can write to the mounted folders.
    "--cap-add=CHOWN",  # Package managers set the owners of files.
    "--cap-add=FOWNER",
    "--security-opt=no-new-privileges",
    "--pids-limit=256",
    "--tmpfs=/tmp:rw,exec,nosuid,size=512m",
    "--tmpfs=/var/tmp:rw,noexec,nosuid,size=256m",
    "--tmpfs=/run:rw,noexec,nosuid,size=64m",
    "--init",
)
_TO_DROP_ROOT = ("--cap-add=SETUID", "--cap-add=SETGID")  # apt does so in order to download.
_EPHEMERAL = (
    f"--tmpfs={WORKSPACE}:rw,exec,nosuid,mode=1777,size=10g",
    f"--tmpfs={USER_HOME}:rw,exec,nosuid,mode=1777,size=1g",
)
_LENT = (SHARED, f"{USER_HOME}/.hermes")
_LABEL = "gatehouse.home"
#: Prints the gateway's user as the container sees it: under a rootless engine, that is root. Then
#: gives that user a name, and whatever root has left where the arguments for `find` say.
_SETTLE_IN = f"""
user=$(stat -c %u:%g {SHARED}) || exit
echo "user=$user"
[ "$user" = 0:0 ] && exit
grep -q "^[^:]*:[^:]*:${{user%:*}}:" /etc/passwd ||
    echo "gatehouse:x:$user::{USER_HOME}:/bin/sh" >>/etc/passwd
find "$@" -user 0 -exec chown -h "$user" {{}} + || :
"""


class DockerBackend(ContainerBackend):
    name = "docker"

    def __init__(self, config: Config, home: Home) -> None:
        super().__init__(config, home)
        self.program = Program(config, ["docker"], "DOCKER_.*", "Install Docker.")
        self._volumes = [os.path.expanduser(volume) for volume in self.settings.docker_volumes]
        parts = (volume.split(":") for volume in self._volumes if ":" in volume)
        self._sources = {target: source for source, target, *_ in parts}
        self._users = [value for flag, value in flags(self.settings) if flag in ("-u", "--user")]
        self._as_gateways_user: list[str] = []  # Known once a container has started.
        self._isolated = is_isolated(self.settings, self._volumes, home)
        self._disk = self.settings.container_disk

    def is_isolated(self, workspace: Workspace) -> bool:
        return self._isolated and super().is_isolated(workspace)

    def works_in_cwd(self, workspace: Workspace) -> bool:
        return WORKSPACE not in self._sources and super().works_in_cwd(workspace)

    def local_folder(self, workspace: Workspace) -> Path | None:
        if source := self._sources.get(WORKSPACE):  # A name that is no path is the engine's volume.
            return Path(source).resolve() if source.startswith("/") else None
        return super().local_folder(workspace)

    def whereabouts(self, workspace: Workspace) -> str:
        if source := self._sources.get(WORKSPACE):
            return f"{source}, which commands see as {WORKSPACE}"
        return super().whereabouts(workspace)

    def variables(self, launch: Launch) -> dict[str, str]:
        env, wanted = self.config.env, self.settings.docker_forward_env
        own = {**self.settings.docker_env, **{name: env[name] for name in wanted if name in env}}
        return {**shareable(self.config, own), **super().variables(launch)}

    async def names(self) -> list[str]:
        words = ("ps", "--all", f"--filter=label={_LABEL}={self.prefix}", "--format={{.Names}}")
        return (await self.program.require("reach the Docker engine", *words)).split()

    async def create(self, container: Container, workspace: Workspace) -> None:
        words = ["run", "--detach", f"--name={container.name}", f"--label={_LABEL}={self.prefix}"]
        words += [*self._limits(), *await self._mounts(container, workspace)]
        rest = [*self.settings.docker_extra_args, "--entrypoint=sleep", "--"]
        rest += [self.settings.docker_image, "2147483647"]
        disk = [f"--storage-opt=size={self._disk}m"] if self._disk else []
        status, output = await self.program.call(*words, *disk, *rest)
        if status and disk and any(word in output.lower() for word in (b"storage-opt", b"quota")):
            log.warning("terminal.container_disk is not enforced: it needs overlay2 on XFS")
            self._disk = 0
            status, output = await self.program.call(*words, *rest)
        if status:
            raise BackendError(f"Cannot start the container: {last_words(output)}")
        if not self._users:
            await self._settle_in(container, workspace)

    async def remove(self, name: str) -> None:
        await self.program.require("remove a container", "rm", "--force", "--volumes", name)

    def entering(self, name: str) -> list[str]:
        return ["exec", "--interactive", *self._as_gateways_user, name]

    async def _settle_in(self, container: Container, workspace: Workspace) -> None:
        """Commands run as the gateway's user, so that the person owns the files that they make."""
        own = [USER_HOME] if self.works_in_cwd(workspace) else [USER_HOME, WORKSPACE]
        search = [*own, "-xdev"]
        for mounted in (*_LENT, *self._sources):
            search += ["-path", mounted.rstrip("/"), "-prune", "-o"]
        script = ("exec", "--user=0", container.name, "sh", "-c", _SETTLE_IN, "sh", *search)
        output = await self.program.require("prepare the container", *script)
        if not (user := re.search(r"(?m)^user=(\d+:\d+)$", output)):
            raise BackendError(f"Cannot prepare the container: {last_words(output.encode())}")
        self._as_gateways_user = [f"--user={user[1]}", f"--env=HOME={USER_HOME}"]

    def _limits(self) -> list[str]:
        settings = self.settings
        as_root = not self._users or self._users[-1].partition(":")[0] in ("0", "root")
        words = [*_HARDENING, *(_TO_DROP_ROOT if as_root else ())]
        if settings.container_cpu:
            words.append(f"--cpus={settings.container_cpu}")
        if memory := settings.container_memory:
            words += [f"--memory={memory}m", f"--memory-swap={memory}m"]
        network = settings.network and settings.docker_network
        return words if network is True else [*words, f"--network={network or 'none'}"]

    async def _mounts(self, container: Container, workspace: Workspace) -> list[str]:
        words = list(_EPHEMERAL)
        if self.settings.container_persistent:
            user_home = await self.make(self.folder / person(workspace) / "home")
            for target in _LENT:  # The engine would make them root's.
                await self.make(user_home / Path(target).name)
            files = await self.make_workspace(workspace)
            words = [_bind(files, WORKSPACE), _bind(user_home, USER_HOME)]
        if WORKSPACE in self._sources:  # The operator's own folder is the workspace.
            del words[0]
        for target in _LENT:
            words.append(_bind(container.shared, target) + ",readonly")
        return [*words, *(f"--volume={volume}" for volume in self._volumes)]


def _bind(source: Path, target: str) -> str:
    quoted = str(source).replace('"', '""')  # The option is a line of CSV.
    return f'--mount=type=bind,"source={quoted}",target={target}'
