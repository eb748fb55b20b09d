"""The gateway's own HTTP server. Services add their routes before it starts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog
from aiohttp import web

from core import local_socket
from core.config.source import ConfigSource
from core.errors import ConfigError
from core.textfiles import write_atomically

log = structlog.get_logger()
USUAL_PORT = 8640
MAX_BODY = 1024 * 1024


class Http:
    def __init__(self, source: ConfigSource) -> None:
        self._source = source
        self.app = web.Application(client_max_size=MAX_BODY)
        self.url = ""
        self._socket = source.home.path / local_socket.NAME

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """While it serves, the home's `http.url` says where, for the command line."""
        runner = web.AppRunner(
            self.app,
            access_log=None,
            shutdown_timeout=0.5,
            handler_cancellation=True,
            auto_decompress=False,
        )
        await runner.setup()
        try:
            await self._listen(runner)
            await self._listen_in_home(runner)
            write_atomically(self._source.home.url, self.url.encode())
            yield
        finally:
            self._source.home.url.unlink(missing_ok=True)
            await runner.cleanup()
            self._socket.unlink(missing_ok=True)

    async def _listen_in_home(self, runner: web.AppRunner) -> None:
        self._socket.unlink(missing_ok=True)  # Left by a crash: this process holds the lock.
        try:
            with local_socket.address(str(self._source.home.path)) as address:
                await web.UnixSite(runner, address).start()
            self._socket.chmod(0o600)
        except OSError as error:
            log.warning("scripts and hooks must set GATEHOUSE_URL", socket_error=str(error))

    async def _listen(self, runner: web.AppRunner) -> None:
        settings = self._source.current.gateway
        for port in (USUAL_PORT, 0) if settings.http_port is None else (settings.http_port,):
            try:
                await web.TCPSite(runner, settings.http_host, port).start()
                break
            except OSError as error:
                if port != USUAL_PORT or settings.http_port:
                    raise ConfigError(
                        f"Cannot listen on {settings.http_host}:{port}: {error.strerror}. "
                        "Change gateway.http_host or gateway.http_port."
                    ) from error
        host, port = runner.addresses[0][:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        log.info("listening", url=self.url)
