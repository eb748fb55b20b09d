"""The `terminal` section: where commands run."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

_IMAGE = "nikolaik/python-nodejs:python3.11-nodejs20"


class TerminalSettings(Struct, frozen=True, kw_only=True):
    backend: Literal[
        "local", "ssh", "docker", "singularity", "modal", "daytona", "vercel_sandbox"
    ] = "local"
    cwd: str = ""  # The owners' workspace.
    timeout: Annotated[float, Meta(gt=0, le=86400)] = 180
    sandbox: Literal["auto", "required", "off"] = "auto"
    network: bool = True
    writable: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    env_passthrough: tuple[str, ...] = ()
    credential_files: tuple[str, ...] = ()
    lifetime_seconds: Annotated[float, Meta(gt=0)] = 300  # Then an idle container is stopped.
    container_cpu: Annotated[float, Meta(ge=0)] = 1
    container_memory: Annotated[int, Meta(ge=0)] = 5120  # MB
    container_disk: Annotated[int, Meta(ge=0)] = 51200  # MB
    container_persistent: bool = True
    docker_image: str = _IMAGE
    docker_forward_env: tuple[str, ...] = ()
    docker_env: dict[str, str] = {}
    docker_volumes: tuple[str, ...] = ()
    docker_network: bool | str = True  # On, off, or a network's name.
    docker_extra_args: tuple[str, ...] = ()
    singularity_image: str = f"docker://{_IMAGE}"
    modal_image: str = _IMAGE
    daytona_image: str = _IMAGE
    vercel_sandbox_image: str = ""
    ssh_host: str = ""
    ssh_user: str = ""
    ssh_port: Annotated[int, Meta(ge=1, le=65535)] = 22
    ssh_key: str = ""
    ssh_known_hosts: str = ""  # Instead of the user's own file.
