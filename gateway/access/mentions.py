"""Settings that give a person more than access. They outlast a revoke, and wait for a return."""

from collections.abc import Iterator
from typing import NamedTuple

from core.config.schema import Config
from core.people import Person
from gateway.access import access_warnings
from gateway.access.allowlists import split
from pairing import ids

OWNER = "an owner"


class Mention(NamedTuple):
    person: Person
    key: str
    entry: str  # As it is written there.
    makes: str  # Completes "they are".


def mentions(config: Config) -> Iterator[Mention]:
    for key, entry, person in access_warnings.named_people(config):
        makes = "an approver" if key.startswith("approvals.") else OWNER
        yield Mention(person, key, entry, makes)
    for name, secret in config.terminal.secrets.items():
        for entry in secret.users:
            platform, user = split(entry)
            person = Person(platform, ids.normalize(platform, user))
            yield Mention(person, f"terminal.secrets.{name}.users", entry, f"able to use {name}")


def once_admitted(config: Config, person: Person) -> list[str]:
    """A sentence for each thing that this person would be, beyond a user."""
    theirs = (each for each in mentions(config) if each.person.key == person.key)
    said = (f"{each.key} names them, so once admitted they are {each.makes}." for each in theirs)
    return list(dict.fromkeys(said))


def left_behind(config: Config, person: Person) -> list[str]:
    """What to tell whoever has just revoked this person."""
    found = once_admitted(config, person)
    home = config.platform(person.platform).home_channel.partition(":")[0]
    if home and ids.normalize(person.platform, home) == person.id:
        key = f"platforms.{person.platform}.home_channel"
        found.append(f"{key} is their chat, so what is sent there still reaches them. Change it.")
    return found
