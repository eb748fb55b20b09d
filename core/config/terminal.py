"""The `terminal` section: where commands run."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from core import host_patterns
from core.config.relays import RelaySettings

_IMAGE = "nikolaik/python-nodejs:python3.11-nodejs20"


class SecretSettings(Struct, frozen=True, kw_only=True):
    """Where the network gate may send one variable of `.env`, and for whom."""

    hosts: tuple[str, ...]
    users: tuple[str, ...] = ()  # Beside the owners, such as `telegram:1002`.

    def __post_init__(self) -> None:
        if not self.hosts:
            raise ValueError("`hosts` is empty. Name the hosts that may be sent this secret.")
        if any(pattern.name == "*" for pattern in host_patterns.parse_all("hosts", self.hosts)):
            raise ValueError("`*` would send this secret to any host. Name its hosts.")
        if bad := [user for user in self.users if not re.fullmatch(r"[\w-]+:\S+", user)]:
            raise ValueError(f"`users` has {bad[0][:80]!r}. Write a person as telegram:1002.")


class TerminalSettings(Struct, frozen=True, kw_only=True):
    backend: Literal[
        "local", "ssh", "docker", "singularity", "modal", "daytona", "vercel_sandbox"
    ] = "local"
    cwd: str = ""  # The owners' workspace.
    timeout: Annotated[float, Meta(gt=0, le=86400)] = 180
    sandbox: Literal["auto", "required", "off"] = "auto"
    network: bool | Literal["ask"] = True  # Compare with `is True`: "ask" is not an open network.
    allowed_hosts: tuple[str, ...] = ()
    denied_hosts: tuple[str, ...] = ()
    secrets: dict[str, SecretSettings] = {}  # By the variable's name.
    relays: tuple[str | RelaySettings, ...] = ()  # `approvals.classifier.relays` checks them.
    writable: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    env_passthrough: tuple[str, ...] = ()
    credential_files: tuple[str, ...] = ()
    # For each command on the local backend. 0 is no limit; None follows from the machine.
    max_memory_mb: Annotated[int, Meta(ge=0, le=1 << 30)] | None = None
    max_processes: Annotated[int, Meta(ge=0, le=1 << 22)] | None = None
    max_temporary_mb: Annotated[int, Meta(ge=0, le=1 << 30)] = 10240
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

    def __post_init__(self) -> None:
        host_patterns.parse_all("allowed_hosts", self.allowed_hosts)
        host_patterns.parse_all("denied_hosts", self.denied_hosts)
        if bad := [name for name in self.secrets if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A)]:
            raise ValueError(f"`secrets` has {bad[0][:80]!r}. Use a variable's name from .env.")

    @property
    def network_fault(self) -> str:
        """Why no command can run with this `network`. Empty if one can."""
        if self.network != "ask" or self.backend == "local":
            return ""
        or_none = "" if self.backend == "ssh" else ", or `false` for none"
        return (
            f"The {self.backend} backend cannot enforce `terminal.network: ask`. "
            f"Run `gatehouse config set terminal.network true` for an open network{or_none}. "
            "Only the local backend can ask."
        )
