"""The settings that admit people, turned into sets once for each `Config`."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from core.config.platforms import Platforms
from core.config.schema import Config
from pairing import ids

ANYONE = "*"
LOCAL_PLATFORMS = frozenset({"terminal", "console"})


@dataclass(frozen=True)
class Lists:
    """What applies on one platform. Every id is normalized."""

    users: frozenset[str]
    group_users: frozenset[str]
    chats: frozenset[str]
    roles: frozenset[str]
    global_users: frozenset[str]
    owners: frozenset[str]


class Allowlists:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._lists: dict[str, Lists] = {}
        self._global_users = [split(entry) for entry in config.gateway.allowed_users]
        self.platforms = (*Platforms.__struct_fields__, *config.other_platforms)
        settings = [config.platform(name) for name in self.platforms]
        # A mistyped entry counts in both, so that a slip never hands ownership to someone else.
        self.names_owners = bool(config.gateway.owners) or any(
            each.allow_admin_from for each in settings
        )
        self.lists_people = any(
            entry.rpartition(":")[2].strip() != ANYONE
            for entries in (config.gateway.allowed_users, *(each.allow_from for each in settings))
            for entry in entries
        )

    def on(self, platform: str) -> Lists:
        # Two threads may both build it. They build the same value, so no lock is needed.
        if platform not in self._lists:
            settings, gateway = self._config.platform(platform), self._config.gateway
            named = [entry for entry in gateway.owners if split(entry)[0]]
            self._lists[platform] = Lists(
                users=_ids(platform, settings.allow_from),
                group_users=_ids(platform, settings.group_allow_from),
                chats=_ids(platform, settings.group_allowed_chats),
                roles=_ids(platform, settings.allowed_roles),
                global_users=_ids_among(platform, self._global_users),
                owners=_ids(platform, (*named, *settings.allow_admin_from)) - {ANYONE},
            )
        return self._lists[platform]


def split(entry: str) -> tuple[str, str]:
    """The platform and the id in `platform:id`. The platform is empty if there is none."""
    prefix, colon, rest = (part.strip() for part in entry.partition(":"))
    prefix = prefix.lower()
    if colon and prefix.replace("-", "_").isidentifier() and prefix not in _SCHEMES:
        return prefix, rest
    return "", entry.strip()


_SCHEMES = ("mailto", "tel", "https")  # These begin an id, and name no platform.


def _ids(platform: str, entries: Iterable[str]) -> frozenset[str]:
    return _ids_among(platform, map(split, entries))


def _ids_among(platform: str, entries: Iterable[tuple[str, str]]) -> frozenset[str]:
    return frozenset(
        ids.normalize(platform, user_id) for prefix, user_id in entries if prefix in ("", platform)
    )


@dataclass(frozen=True, eq=False)
class _Same:
    """A cache key that compares by identity: comparing configs would read every list."""

    config: Config

    def __hash__(self) -> int:
        return id(self.config)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.config is self.config


@lru_cache(maxsize=16)
def _prepare(key: _Same) -> Allowlists:
    return Allowlists(key.config)


def prepared(config: Config) -> Allowlists:
    return _prepare(_Same(config))


def prepare_ahead(config: Config) -> None:
    """For the thread that reads the settings, so that no message waits for long lists."""
    for platform in config.enabled_platforms():
        prepared(config).on(platform)
