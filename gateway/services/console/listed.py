"""Taking a person off the lists that name them, in whichever file each is set."""

from collections.abc import Sequence

from core.config import variables
from core.config.editing import remove_from_list, set_env
from core.config.schema import Config
from core.errors import GatehouseError
from core.home import Home
from core.people import Person
from gateway.access.allowlists import ANYONE, prepared, split
from gateway.access.mentions import OWNER, Mention, mentions
from pairing import ids


def is_listed(config: Config, person: Person) -> bool:
    lists = prepared(config).on(person.platform)
    named = (lists.users, lists.group_users, lists.global_users)
    return person.id != ANYONE and any(person.id in each for each in named)


def remove(home: Home, config: Config, person: Person) -> None:
    """Blocks. Raises `GatehouseError` for a list that must be edited by hand."""
    platform = config.platform(person.platform)
    for key, entries in (
        (f"platforms.{person.platform}.allow_from", platform.allow_from),
        (f"platforms.{person.platform}.group_allow_from", platform.group_allow_from),
        ("gateway.allowed_users", config.gateway.allowed_users),
    ):
        if theirs := {entry for entry in entries if _names(entry, person)}:
            _take_out(home, config, key, theirs, person)


def obstacle(config: Config, mention: Mention) -> str:
    """Why taking this out would give other people more, or nothing."""
    owners = {each.person.key for each in mentions(config) if each.makes == OWNER}
    if mention.makes == OWNER and owners == {mention.person.key}:
        return (
            "They are the only owner named, and without one everyone on an allowlist is an owner. "
            "Name another in gateway.owners first."
        )
    return ""


def remove_mention(home: Home, config: Config, mention: Mention) -> None:
    """Blocks. Raises `GatehouseError`."""
    if why := obstacle(config, mention):
        raise GatehouseError(why)
    _take_out(home, config, mention.key, {mention.entry}, mention.person)


def _take_out(home: Home, config: Config, key: str, theirs: set[str], person: Person) -> None:
    where = config.sources.get(key, key)
    if where.startswith(home.config.name):
        removed = [remove_from_list(home, key, entry) for entry in theirs]
        if all(removed):  # An entry that is written as `${NAME}` is not found.
            return
    elif where.startswith(home.env.name):
        known = variables.names(config.other_platforms)
        name = next(n for n in known if ".".join(known[n]) == key and config.env.get(n))
        # An empty variable sets nothing, so a list in config.yaml would come into force.
        if kept := [each for each in _entries(config, known[name]) if each not in theirs]:
            set_env(home, name, ",".join(kept))
            return
    raise GatehouseError(f"{person.key} is still listed. Take them out by hand: {where}.")


def _entries(config: Config, path: Sequence[str]) -> tuple[str, ...]:
    section = config.platform(path[1]) if path[0] == "platforms" else getattr(config, path[0])
    entries: tuple[str, ...] = getattr(section, path[-1])
    return entries


def _names(entry: str, person: Person) -> bool:
    prefix, user = split(entry)
    return prefix in ("", person.platform) and ids.normalize(person.platform, user) == person.id
