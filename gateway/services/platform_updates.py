"""Starts, stops and reconnects platforms when their settings are edited."""

import asyncio

import structlog

from core.config.schema import Config
from core.config.source import ConfigSource
from core.errors import GatehouseError
from gateway.access.owners import OwnerNotices
from gateway.chat.recovery import Recovery
from gateway.delivery.sender import Sender
from gateway.platforms import Platforms
from gateway.runtime.tasks import for_each
from gateway.services.health.diagnostics import Diagnostics

log = structlog.get_logger()


class PlatformUpdates:
    def __init__(
        self,
        source: ConfigSource,
        platforms: Platforms,
        recovery: Recovery,
        sender: Sender,
        owners: OwnerNotices,
        diagnostics: Diagnostics,
    ) -> None:
        self._source, self._platforms, self._recovery = source, platforms, recovery
        self._sender, self._owners, self._diagnostics = sender, owners, diagnostics
        self._warned_about = source.current
        self._told_about: Config | None = None

    async def follow(self) -> None:
        config = self._source.current
        try:
            await self._platforms.follow_config()
        except GatehouseError as error:
            if config is not self._told_about:
                await self._owners.post(f"⚠ A platform's new settings are not in use. {error}")
                self._told_about = config
            raise
        finally:
            await for_each(self._platforms.not_started(), self._start)
            await self._log_warnings(config)

    async def _start(self, platform: str) -> None:
        await self._sender.resume()
        await self._recovery.adopt(platform)  # First, so that its older messages stay ahead.
        self._platforms.start(platform)

    async def _log_warnings(self, config: Config) -> None:
        if config is not self._warned_about:
            for warning in await self._diagnostics.warnings():
                log.warning(warning)
                await asyncio.sleep(0)  # There may be one for every entry of a list.
            self._warned_about = config
