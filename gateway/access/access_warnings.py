"""Finding the access settings that admit nobody, admit everybody, or cannot mean what they say."""

import re
from collections.abc import Iterator
from itertools import islice

from core.config.schema import Config
from core.config.spelling import closest, suggestion
from core.people import Person
from core.visible import visible_line
from gateway.access.allowlists import ANYONE, LOCAL_PLATFORMS, prepared, split
from pairing import ids

MAX_REPORTED = 20  # Faulty entries that are named one by one.
_NUMBERS = {  # Lists of things other than people: what an entry looks like, and the fix.
    ("telegram", "group_allowed_chats"): (r"-[0-9]+|\*", "the group's id, such as -1001234567890"),
    ("discord", "group_allowed_chats"): (r"[0-9]+|\*", "the number from Copy Channel ID"),
    ("slack", "group_allowed_chats"): (r"[CG][A-Z0-9]+|\*", "the channel id, such as C01ABC123"),
    ("discord", "allowed_roles"): (r"[0-9]+", "the number from Copy Role ID"),
}


def about_openness(config: Config, *, anyone_paired: bool) -> Iterator[str]:
    gateway, enabled = config.gateway, config.enabled_platforms()
    open_to_all = {
        "gateway.allow_all_users": gateway.allow_all_users,
        "gateway.allowed_users": any(split(e)[1] == ANYONE for e in gateway.allowed_users),
    }
    any_list = bool(gateway.allowed_users)
    for platform in prepared(config).platforms:
        lists, prefix = prepared(config).on(platform), f"platforms.{platform}"
        open_to_all[f"{prefix}.allow_all_users"] = config.platform(platform).allow_all_users
        open_to_all[f"{prefix}.allow_from"] = ANYONE in lists.users
        open_to_all[f"{prefix}.group_allow_from"] = ANYONE in lists.group_users
        open_to_all[f"{prefix}.group_allowed_chats"] = ANYONE in lists.chats
        any_list = any_list or any((lists.users, lists.group_users, lists.chats, lists.roles))
    for key, is_open in open_to_all.items():
        if is_open:
            yield (
                f"{setting(config, key)} lets anyone who finds the bot talk to it, as a "
                f"{gateway.open_role}. Unless you mean that, remove it and list or pair people."
            )
    if not any_list and not any(open_to_all.values()):
        example = (enabled or ["telegram"])[0].upper()
        yield (
            "No user allowlists configured. All unauthorized users will be denied"
            f"{'; only paired people are admitted' if anyone_paired else ''}. Pair with "
            f"`gatehouse pairing approve`, or set {example}_ALLOWED_USERS=your_id in .env. "
            "GATEWAY_ALLOW_ALL_USERS=true admits everyone."
        )


def about_entries(config: Config) -> Iterator[str]:
    faults = ((key, entry, fault) for key, entry, fault in _examined(config) if fault)
    for key, entry, fault in islice(faults, MAX_REPORTED):
        shown = visible_line(entry[: ids.MAX_ID])
        yield f'"{shown}" in {setting(config, key)} can never match: {fault}.'
    if more := sum(1 for _ in faults):
        yield f"{more} more entries can never match. Fix those above to see them."


def named_people(config: Config) -> Iterator[tuple[str, str, Person]]:
    """Each well-formed owner and approver, after the key and the entry that name them."""
    for key, entry, platform in _naming(config):
        if not _naming_fault(config, entry, platform):
            prefix, user = split(entry)
            platform = prefix or platform
            yield key, entry, Person(platform, ids.normalize(platform, user))


def _naming(config: Config) -> Iterator[tuple[str, str, str]]:
    """The key, the entry, and the platform if the key implies one."""
    for entry in config.gateway.owners:
        yield "gateway.owners", entry, ""
    for name, entries in config.approvals.approvers.items():
        for entry in entries:
            yield f"approvals.approvers.{name}", entry, ""
    for platform in prepared(config).platforms:
        for entry in config.platform(platform).allow_admin_from:
            yield f"platforms.{platform}.allow_admin_from", entry, platform


def _examined(config: Config) -> Iterator[tuple[str, str, str]]:
    """Every entry's key, text and fault, which is empty for a good one."""
    for key, entry, platform in _naming(config):
        yield key, entry, _naming_fault(config, entry, platform)
    for entry in config.gateway.allowed_users:
        yield "gateway.allowed_users", entry, _fault(config, entry, "")
    for platform in prepared(config).platforms:
        settings = config.platform(platform)
        for key in ("allow_from", "group_allow_from"):
            for entry in getattr(settings, key):
                yield f"platforms.{platform}.{key}", entry, _fault(config, entry, platform)
        for key in ("group_allowed_chats", "allowed_roles"):
            pattern, advice = _NUMBERS.get((platform, key), (".*", ""))
            for entry in getattr(settings, key):
                if not re.fullmatch(pattern, ids.normalize(platform, split(entry)[1]), re.DOTALL):
                    yield f"platforms.{platform}.{key}", entry, f"it is not an id. Use {advice}"


def _naming_fault(config: Config, entry: str, platform: str) -> str:
    prefix, user = split(entry)
    if user == ANYONE:
        return "owners and approvers are named one by one. Replace * with their ids"
    if not (prefix or platform):
        return 'it names no platform. Write platform:id, such as "telegram:123456789"'
    return _fault(config, entry, platform)


def _fault(config: Config, entry: str, platform: str) -> str:
    prefix, user = split(entry)
    known = dict.fromkeys((*prepared(config).platforms, *ids.SPELLINGS))
    if platform and prefix not in ("", platform):
        return f'this list is for {platform}. Remove "{prefix}:", or move the entry'
    if prefix and prefix not in known and prefix not in LOCAL_PLATFORMS:
        guess = suggestion(closest(prefix, known))
        return f"there is no platform called {prefix}.{guess} Use one of {', '.join(known)}"
    if user == ANYONE:
        return ""
    chats = config.enabled_platforms() or [*ids.SPELLINGS, *config.other_platforms]
    places = [prefix or platform] if prefix or platform else chats
    faults = [ids.fault(each, ids.normalize(each, user)) for each in places]
    return faults[0] if all(faults) else ""


def setting(config: Config, key: str) -> str:
    source = config.sources.get(key)
    return visible_line(f"{key} (from {source})" if source else key)
