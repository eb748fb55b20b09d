"""Serving every profile from one process. Each has its own settings, log, store and fate."""

import asyncio
import os
import threading
from collections.abc import Mapping
from functools import partial

import structlog

from core import logs
from core.config import keys, variables
from core.config.schema import Config
from core.config.source import ConfigSource
from core.errors import ConfigError, GatehouseError
from core.home import DEFAULT_PROFILE, Home
from gateway.app import Gateway
from gateway.runtime import lock, signals
from gateway.runtime.lifetime import SHARED

log = structlog.get_logger()
#: These only restrict, and the image sets them for whatever runs in it.
_FOR_EVERY_PROFILE = ("_WRITE_SAFE_ROOT", "_DISABLE_LAZY_INSTALLS")


def run_all() -> None:
    """Serve until a signal. Raises `GatehouseError` once no profile is left running."""
    homes = [home for home in Home.find().profiles() if home.config.exists() or home.env.exists()]
    if not homes:
        raise ConfigError("No profile has been set up. Run `gatehouse setup`.")
    logs.setup_shared()
    asyncio.run(_Profiles().serve(homes))


def environment_for(home: Home, environ: Mapping[str, str]) -> dict[str, str]:
    """The settings and secrets in the process's environment are the default profile's alone."""
    settings = variables.names()

    def is_setting(name: str) -> bool:
        ours = name in settings or name.startswith(("GATEHOUSE_", "HERMES_"))
        if ours and name.endswith(_FOR_EVERY_PROFILE):
            return False
        return ours or keys.is_secret_name(name) or name.endswith("_BASE_URL")

    inherits = home.profile == DEFAULT_PROFILE
    kept = {name: value for name, value in environ.items() if inherits or not is_setting(name)}
    return {**kept, "GATEHOUSE_HOME": str(home.path)}


class _Profiles:
    def __init__(self) -> None:
        self._gateways: dict[str, Gateway] = {}
        self._configs: dict[str, Config] = {}
        self._checking = threading.Lock()  # Any thread may notice an edit.
        self._stopping = False

    async def serve(self, homes: list[Home]) -> None:
        signals.on_stop(self._stop)
        SHARED.set(True)
        failures = await asyncio.gather(*map(self._keep_serving, homes))
        if not self._stopping:
            hopeless = all(status == ConfigError.exit_status for status in failures)
            kind = ConfigError if hopeless else GatehouseError
            raise kind("No profile is running. The log lines of each say why.")

    def _stop(self) -> None:
        self._stopping = True
        for gateway in self._gateways.values():
            gateway.lifetime.stop()

    async def _keep_serving(self, home: Home) -> int:
        """Returns the status that the profile's own process would have ended with."""
        try:
            while not self._stopping:  # A gateway stops by itself only for `/restart`.
                await self._serve_once(home)
        except GatehouseError as error:
            log.error("a profile is not running", profile=home.profile, error=str(error))
            return error.exit_status
        except Exception:
            log.exception("a profile is not running", profile=home.profile)
            return 1
        finally:
            self._gateways.pop(home.profile, None)
            with self._checking:
                self._configs.pop(home.profile, None)
        return 0

    async def _serve_once(self, home: Home) -> None:
        with lock.hold(lock.gateway_lock(home)):
            check = partial(self._admit, home.profile)
            source = ConfigSource(home, environment_for(home, os.environ), check)
            async with logs.separate(source):
                try:
                    gateway = self._gateways[home.profile] = Gateway(source, daemon=True)
                    async with gateway.running():
                        await gateway.lifetime.stopping.wait()
                except GatehouseError as error:
                    log.error("stopped on an error", error=str(error))
                    raise

    def _admit(self, profile: str, config: Config) -> None:
        """Refuse settings that cannot share the process, at the start or after an edit."""
        with self._checking:
            for other, theirs in self._configs.items():
                if other != profile:
                    _refuse_clash(config, theirs, other)
            self._configs[profile] = config


def _refuse_clash(ours: Config, theirs: Config, other: str) -> None:
    for platform in set(ours.enabled_platforms()) & set(theirs.enabled_platforms()):
        if (bot := _bot(ours, platform)) and bot == _bot(theirs, platform):
            raise ConfigError(
                f"Profile {other} already uses this {platform} account, and each would get some "
                "of the other's messages. Give every profile a bot of its own."
            )
        if platform == "discord" and _discord_addresses(ours) != _discord_addresses(theirs):
            raise ConfigError(
                f"Profile {other} reaches Discord at another address, and discord.py has one for "
                "the whole process. Use the same base_url and gateway_url, or run this profile "
                "by itself."
            )


def _bot(config: Config, platform: str) -> str:
    if platform == "email":
        return config.platforms.email.address.lower()
    if platform == "whatsapp":  # One token may serve several numbers.
        return config.platforms.whatsapp.phone_number_id
    return config.platform(platform).token.strip()


def _discord_addresses(config: Config) -> tuple[str, str]:
    return config.platforms.discord.base_url.rstrip("/"), config.platforms.discord.gateway_url
