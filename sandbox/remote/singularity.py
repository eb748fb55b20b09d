"""An Apptainer or Singularity instance for each conversation."""

import os
from pathlib import Path

import structlog

from core.config.schema import Config
from core.home import Home
from sandbox.base.backend import BackendError, Workspace
from sandbox.remote.base import SHARED, USER_HOME, WORKSPACE, person
from sandbox.remote.container import Container, ContainerBackend
from sandbox.remote.program import Program
from sandbox.remote.shell import last_words

log = structlog.get_logger()

#: Not every APPTAINER_ variable: some add mounts, and APPTAINERENV_ ones go into the container.
_OWN = (
    "(APPTAINER|SINGULARITY)_(CACHEDIR|TMPDIR|CONFIGDIR|DOCKER_USERNAME|DOCKER_PASSWORD)"
    "|DBUS_SESSION_BUS_ADDRESS"
)
#: The site's own configuration may otherwise mount shared file systems, writable.
_CONTAINED = ("--containall", "--cleanenv", "--no-mount=bind-paths,hostfs,cwd", "--no-privs")


class SingularityBackend(ContainerBackend):
    name = "singularity"

    def __init__(self, config: Config, home: Home) -> None:
        super().__init__(config, home)
        self.program = Program(config, ["apptainer", "singularity"], _OWN, "Install Apptainer.")
        self._image = os.path.expanduser(self.settings.singularity_image)
        cpus, memory = self.settings.container_cpu, self.settings.container_memory
        self._limits = [f"--cpus={cpus}"] * bool(cpus) + [f"--memory={memory}m"] * bool(memory)

    async def names(self) -> list[str]:
        _check_mountable(self.folder)
        return (await self.program.require("run Apptainer", "instance", "list")).split()

    async def create(self, container: Container, workspace: Workspace) -> None:
        settings = self.settings
        persistent = settings.container_persistent
        own = self.folder / person(workspace) if persistent else container.folder
        files = await (self.make_workspace(workspace) if persistent else self.make(own / "work"))
        _check_mountable(files)
        words = [
            *("instance", "start", *_CONTAINED),
            f"--workdir={await self.make(container.folder / 'scratch')}",
            f"--home={await self.make(own / 'home')}:{USER_HOME}",
            f"--bind={files}:{WORKSPACE}",
            f"--bind={container.shared}:{SHARED}:ro",
            f"--overlay={await self.make(own / workspace.key)}"
            if persistent
            else "--writable-tmpfs",
            *(() if settings.network else ("--net", "--network=none")),
        ]
        rest = ("--", self._image, container.name)
        status, output = await self.program.call(*words, *self._limits, *rest)
        if status and self._limits and b"cgroup" in output.lower():
            log.warning("CPU and memory limits are not enforced: Apptainer cannot use cgroups here")
            self._limits = []
            status, output = await self.program.call(*words, *rest)
        if status:
            raise BackendError(f"Cannot start the Apptainer instance: {last_words(output)}")

    async def remove(self, name: str) -> None:
        await self.program.require("stop an instance", "instance", "stop", "--force", name)

    def entering(self, name: str) -> list[str]:
        # Without --cleanenv here too, the caller's variables go in.
        return ["exec", "--cleanenv", "--no-eval", "--no-privs", "--pwd=/", f"instance://{name}"]


def _check_mountable(folder: Path) -> None:
    if set(str(folder)) & set(",:"):
        raise BackendError(f"Apptainer cannot mount {folder}: it has a comma or colon.")
