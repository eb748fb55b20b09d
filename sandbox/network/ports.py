"""The ports of this machine that the sandbox may neither reach nor take."""

import re
from contextlib import suppress

from core.config import keys
from core.config.schema import Config
from core.home import Home

_LISTENS = re.compile(r"gateway\.http_port|platforms\.\w+\.(?:webhook_)?port")
_IN_URL = re.compile(r"//[^/\s]*:([0-9]{1,5})(?![^/\s?#])")
_IN_ENTRY = re.compile(r":([0-9]{1,5})$")


class Ports:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._config: Config | None = None
        self._listening: set[int] = set()
        self._named: set[int] = set()
        self.forwarded: set[int] = set()  # From any workspace.

    def of_gateway(self, config: Config) -> set[int]:
        """Those that it listens on itself, and those of the other profiles' consoles."""
        self._read(config)
        ports = set(self._listening)
        for home in self._home.profiles():
            with suppress(OSError):
                ports.update(map(int, _IN_URL.findall(home.url.read_text())))
        return ports

    def named(self, config: Config) -> set[int]:
        """A command that listened on one of these could pose as what the setting means."""
        return self.of_gateway(config) | self._named

    def _read(self, config: Config) -> None:
        if config is self._config:
            return
        self._config, self._listening, self._named = config, set(), set()
        for key, value in keys.flatten(config).items():
            if isinstance(value, int) and key.endswith("port") and _in_force(config, key):
                (self._listening if _LISTENS.fullmatch(key) else self._named).add(value)
            pattern = _IN_ENTRY if key.endswith("hosts") else _IN_URL
            for text in value if isinstance(value, list) else [value]:
                self._named.update(map(int, pattern.findall(str(text))))
        for name, value in config.env.items():
            if name.lower().endswith("_proxy"):
                self._named.update(map(int, _IN_URL.findall(f"//{value}")))


def _in_force(config: Config, key: str) -> bool:
    section, name, *_ = key.split(".")
    if key in config.sources or section != "platforms":
        return True
    return config.platform(name).active and not (
        key == "platforms.telegram.webhook_port" and not config.platforms.telegram.webhook_url
    )
