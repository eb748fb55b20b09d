"""Taking a person off the allowlists that name them, in whichever file each is set."""

from core.config import variables
from core.config.editing import remove_from_list, set_env
from core.config.schema import Config
from core.errors import GatehouseError
from core.home import Home
from core.people import Person
from gateway.access.allowlists import ANYONE, prepared, split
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
        theirs = {entry for entry in entries if _names(entry, person)}
        if not theirs:
            continue
        where, kept = config.sources.get(key, key), [e for e in entries if e not in theirs]
        if where.startswith(home.config.name):
            for entry in theirs:
                remove_from_list(home, key, entry)
        # An empty variable sets nothing, so a list in config.yaml would come into force.
        elif where.startswith(home.env.name) and kept:
            known = variables.names(config.other_platforms)
            name = next(n for n in known if ".".join(known[n]) == key and config.env.get(n))
            set_env(home, name, ",".join(kept))
        else:
            raise GatehouseError(f"{person.key} is still listed. Take them out by hand: {where}.")


def _names(entry: str, person: Person) -> bool:
    prefix, user = split(entry)
    return prefix in ("", person.platform) and ids.normalize(person.platform, user) == person.id
