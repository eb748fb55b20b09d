"""A Vercel sandbox for each conversation. Vercel snapshots a persistent one when it stops."""

import math
import secrets
import time
from contextlib import aclosing
from subprocess import DEVNULL
from typing import Any

import structlog

from sandbox.remote.cloud import CloudBackend, CloudShell, Note, Output

log = structlog.get_logger()

SESSION_SECONDS = 45 * 60  # The most that every plan allows.
EXTENSION_SECONDS = 15 * 60


class VercelBackend(CloudBackend):
    name = "vercel_sandbox"
    extra = "vercel"
    module = "vercel.sandbox"

    @property
    def image(self) -> str:
        return self.settings.vercel_sandbox_image

    async def connect(self) -> Any:
        values = self.needed("VERCEL_TOKEN", "VERCEL_TEAM_ID", "VERCEL_PROJECT_ID")

        async def credentials() -> Any:
            return self.sdk.SandboxCredentials(*values)

        options = self.sdk.SandboxServiceOptions(
            base_url=self.config.env.get("VERCEL_SANDBOX_API_URL"),
            region=self.config.env.get("VERCEL_REGION"),
            credentials_factory=credentials,
        )
        return self.sdk.SandboxClient.create(options=options)

    async def disconnect(self) -> None:
        await self.client.aclose()

    async def rent(self, note: Note) -> CloudShell:
        settings = self.settings
        name = await note.read() or f"gatehouse-{secrets.token_hex(8)}"
        await note.write(name)
        # Memory comes with the processors, 2 GiB each, and their number is one or even.
        count = math.ceil(max(settings.container_cpu, settings.container_memory / 2048))
        count += count % 2 if count > 1 else 0
        sandbox, _ = await self.client.get_or_create_sandbox(
            name=name,
            image=self.image or None,
            persistent=settings.container_persistent,
            execution_time_limit=SESSION_SECONDS,
            resources=self.sdk.SandboxResources(vcpus=count) if count else None,
            network_policy=None if settings.network else self.sdk.NetworkPolicy.deny_all(),
        )
        return _Sandbox(self, sandbox)


class _Sandbox(CloudShell):
    def __init__(self, backend: CloudBackend, sandbox: Any) -> None:
        super().__init__(backend, sandbox)
        self._extend_at = time.monotonic() + EXTENSION_SECONDS

    async def is_running(self) -> bool:
        try:
            found = await self.backend.client.get_sandbox(name=self.sandbox.name)
        except self.backend.sdk.SandboxApiError as error:
            if error.status_code in (404, 410):
                return False
            raise
        return bool(found.status == "running")

    async def execute(self, argv: list[str], env: dict[str, str]) -> Output:
        if time.monotonic() > self._extend_at:
            self._extend_at += EXTENSION_SECONDS
            try:
                await self.sandbox.extend_execution_time_limit(EXTENSION_SECONDS)
            except self.backend.sdk.SandboxApiError as error:
                log.warning("sandbox not extended: the plan's limit may be near", error=str(error))
        process = await self.sandbox.create_process(
            argv[0], argv[1:], env=env, sudo=True, stderr=DEVNULL
        )
        return _output(process.stdout)

    async def upload(self, path: str, data: bytes) -> None:
        await self.sandbox.fs.write_bytes(path, data)

    async def stop(self) -> None:
        if await self.is_running():
            await self.sandbox.stop()
        if not self.backend.settings.container_persistent:
            await self.sandbox.destroy(delete_orphan_snapshots=True)


async def _output(reader: Any) -> Output:
    async with aclosing(reader):
        # The public calls wait for a whole line, of any length, or for an exact count.
        while first := await reader.read(1):
            yield (first + await reader.read(len(reader._core.buffer))).encode()
