"""A Modal sandbox for each conversation. Its files are kept as a snapshot."""

from contextlib import suppress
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

_PIECE = 1 << 20  # The SDK buffers no more than 2 MiB of input.


class ModalBackend(CloudBackend):
    name = extra = module = "modal"

    @property
    def image(self) -> str:
        return self.settings.modal_image

    async def connect(self) -> Any:
        from modal_proto.api_pb2 import CLIENT_TYPE_CLIENT

        # `Client.from_credentials` would take the server from os.environ, and ignore .env.
        server, *token = map(self._setting, ("server_url", "token_id", "token_secret"))
        if not all(token):
            raise BackendError(
                "The modal backend needs MODAL_TOKEN_ID and MODAL_TOKEN_SECRET in .env."
            )
        return await self.sdk.Client(server, CLIENT_TYPE_CLIENT, tuple(token)).__aenter__()

    async def disconnect(self) -> None:
        await self.client.__aexit__(None, None, None)

    async def rent(self, note: Note) -> CloudShell:
        if snapshot := await note.read():
            with suppress(self.sdk.exception.NotFoundError):  # Snapshots expire.
                return await self._create(self.sdk.Image.from_id(snapshot, self.client), note)
        return await self._create(self.sdk.Image.from_registry(self.image), note)

    async def _create(self, image: Any, note: Note) -> CloudShell:
        settings = self.settings
        app = await self.sdk.App.lookup.aio(
            "gatehouse",
            client=self.client,
            environment_name=self._setting("environment") or None,
            create_if_missing=True,
        )
        cpu, memory = settings.container_cpu, settings.container_memory
        sandbox = await self.sdk.Sandbox.create.aio(
            *("sleep", str(LONGEST_LIFE)),
            app=app,
            client=self.client,
            image=image,
            timeout=LONGEST_LIFE,
            idle_timeout=min(LONGEST_LIFE, int(settings.lifetime_seconds) + ABANDONED_SECONDS),
            cpu=(cpu, cpu) if cpu else None,  # The second is the limit.
            memory=(memory, memory) if memory else None,
            block_network=not settings.network,
        )
        return _Sandbox(self, sandbox, note)

    def _setting(self, key: str) -> str:
        """From .env, or else from where `modal setup` saved it."""
        return self.config.env.get(f"MODAL_{key.upper()}") or self.sdk.config.config[key] or ""


class _Sandbox(CloudShell):
    def __init__(self, backend: CloudBackend, sandbox: Any, note: Note) -> None:
        super().__init__(backend, sandbox)
        self._note = note

    async def is_running(self) -> bool:
        with suppress(self.backend.sdk.exception.NotFoundError):
            return await self.sandbox.poll.aio() is None
        return False

    async def execute(self, argv: list[str], env: dict[str, str]) -> Output:
        process = await self.sandbox.exec.aio(*argv, env=env, text=False)
        return (piece async for piece in process.stdout)

    async def upload(self, path: str, data: bytes) -> None:
        process = await self.sandbox.exec.aio("sh", "-c", 'cat >"$0"', path, text=False)
        for start in range(0, len(data), _PIECE):
            process.stdin.write(data[start : start + _PIECE])
            await process.stdin.drain.aio()
        process.stdin.write_eof()
        await process.stdin.drain.aio()
        if await process.wait.aio():
            raise BackendError("modal: the sandbox could not store an upload in /tmp.")

    async def stop(self) -> None:
        try:
            if self.backend.settings.container_persistent and await self.is_running():
                await self._note.write((await self.sandbox.snapshot_filesystem.aio()).object_id)
        finally:
            await self.sandbox.terminate.aio()
            await self.sandbox.detach.aio()
