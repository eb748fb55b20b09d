"""A Daytona sandbox for each conversation, stopped when idle and started again."""

import base64
import importlib
import os
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any

from sandbox.base.backend import BackendError
from sandbox.remote.cloud import (
    ABANDONED_SECONDS,
    LONGEST_LIFE,
    CloudBackend,
    CloudShell,
    Note,
    Output,
)

_URL = "DAYTONA_V2_API_URL"
_OLD_DEFAULT = "https://app.daytona.io/api"


class DaytonaBackend(CloudBackend):
    name = extra = "daytona"
    module = "daytona.v2"

    @property
    def image(self) -> str:
        return self.settings.daytona_image

    async def connect(self) -> Any:
        env = self.config.env
        (key,) = self.needed("DAYTONA_API_KEY")
        if env.get("DAYTONA_API_URL", "").rstrip("/") not in ("", _OLD_DEFAULT) and not env.get(
            _URL
        ):
            raise BackendError(
                "Daytona's SDK ignores DAYTONA_API_URL, and would send the key to Daytona Cloud. "
                f"Set {_URL} instead, or remove it."
            )
        root = importlib.import_module("daytona")
        events = self.sdk.SandboxEventsConfig(enabled=False)  # No socket is held open.
        options = root.DaytonaConfig(api_key=key, otel_enabled=False, events=events)
        with _endpoint(env.get(_URL, "")):
            return root.AsyncDaytona(options).v2

    async def disconnect(self) -> None:
        await self.client.close()

    async def rent(self, note: Note) -> CloudShell:
        sandbox = await self._resume(await note.read())
        if not sandbox:
            sandbox = await self._create()
            await note.write(sandbox.id)
        if sandbox.state != "started":
            await sandbox.wait(timeout=300)
        return _Sandbox(self, sandbox)

    async def _resume(self, id: str) -> Any:
        try:
            sandbox = await self.client.get(id) if id else None
        except self.sdk.NotFoundError:
            return None
        if not sandbox or sandbox.state in ("destroying", "destroyed", "error"):
            return None
        if sandbox.state in ("stopping", "pausing"):
            await sandbox.wait(until=("stopped", "paused"))
        if sandbox.state in ("stopped", "paused"):
            await sandbox.start()
        return sandbox

    async def _create(self) -> Any:
        settings = self.settings
        ending = "stop" if settings.container_persistent else "delete"
        return await self.client.create_from_build(
            self.sdk.ImageBuilder.from_registry(self.image),
            labels={"created-by": "gatehouse"},
            persistent=settings.container_persistent,
            resources=self.sdk.Resources(
                cpu_max=settings.container_cpu or None,
                memory_max_mib=settings.container_memory or None,
                disk_max_mib=settings.container_disk or None,
            ),
            lifecycle_policy={
                "timeout_seconds": LONGEST_LIFE,
                "on_timeout": ending,
                "idle_expiry_seconds": int(settings.lifetime_seconds) + ABANDONED_SECONDS,
                "on_idle_timeout": ending,
            },
            **({} if settings.network else {"network_policy": {"block_all": True}}),
        )


class _Sandbox(CloudShell):
    async def is_running(self) -> bool:
        with suppress(self.backend.sdk.NotFoundError):
            await self.sandbox.refresh_data()
            return bool(self.sandbox.state == "started")
        return False

    async def execute(self, argv: list[str], env: dict[str, str]) -> Output:
        return _output(await self.sandbox.process.start(argv=argv, env=env, user="root"))

    async def upload(self, path: str, data: bytes) -> None:
        await self.sandbox.fs.write_bytes(path, data)

    async def stop(self) -> None:
        if await self.is_running():
            persistent = self.backend.settings.container_persistent
            await (self.sandbox.stop() if persistent else self.sandbox.delete())


async def _output(process: Any) -> Output:
    async with aclosing(process.stream_logs(encoding="base64")) as events:
        async for event in events:
            if event.type == "log":
                yield base64.b64decode(event.frame.data)


@contextmanager
def _endpoint(url: str) -> Iterator[None]:
    """The SDK takes its endpoint only from os.environ, once, as the client is built."""
    before = os.environ.get(_URL)
    os.environ[_URL] = url
    try:
        yield
    finally:
        del os.environ[_URL]
        os.environ.update({} if before is None else {_URL: before})
