"""A hardened Docker container for each conversation."""

import os
from dataclasses import replace
from pathlib import Path

import structlog

from approvals.actions import Site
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
    "--tmpfs=/tmp:rw,nosuid,size=512m",
    "--tmpfs=/var/tmp:rw,noexec,nosuid,size=256m",
    "--tmpfs=/run:rw,noexec,nosuid,size=64m",
    "--init",
)
_TO_DROP_ROOT = ("--cap-add=SETUID", "--cap-add=SETGID")  # apt does so in order to download.
_EPHEMERAL = (
    f"--tmpfs={WORKSPACE}:rw,exec,nosuid,mode=1777,size=10g",
    f"--tmpfs={USER_HOME}:rw,exec,nosuid,mode=1777,size=1g",
)
_LABEL = "gatehouse.home"


class DockerBackend(ContainerBackend):
    name = "docker"

    def __init__(self, config: Config, home: Home) -> None:
        super().__init__(config, home)
        self.program = Program(config, ["docker"], "DOCKER_.*", "Install Docker.")
        self._volumes = [os.path.expanduser(volume) for volume in self.settings.docker_volumes]
        self._isolated = is_isolated(self.settings, self._volumes, home)
        self._disk = self.settings.container_disk

    def site(self, workspace: Workspace) -> Site:
        label = "docker" if self._isolated else "docker, not isolated"
        return replace(super().site(workspace), isolated=self._isolated, backend=label)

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

    async def remove(self, name: str) -> None:
        await self.program.require("remove a container", "rm", "--force", "--volumes", name)

    def entering(self, name: str) -> list[str]:
        return ["exec", "--interactive", name]

    def _limits(self) -> list[str]:
        settings = self.settings
        users = [value for flag, value in flags(settings) if flag in ("-u", "--user")]
        as_root = not users or users[-1].partition(":")[0] in ("0", "root")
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
            own = self.folder / person(workspace)
            words = [_bind(await self.make(own / "workspace"), WORKSPACE)]
            words += [_bind(await self.make(own / "home"), USER_HOME)]
        taken = [volume.split(":")[1] for volume in self._volumes if ":" in volume]
        if WORKSPACE in taken:  # The operator's own folder is the workspace.
            del words[0]
        for target in (SHARED, f"{USER_HOME}/.hermes"):
            words.append(_bind(container.shared, target) + ",readonly")
        return [*words, *(f"--volume={volume}" for volume in self._volumes)]


def _bind(source: Path, target: str) -> str:
    quoted = str(source).replace('"', '""')  # The option is a line of CSV.
    return f'--mount=type=bind,"source={quoted}",target={target}'
