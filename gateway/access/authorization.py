"""Who may talk to the gateway, and in which role. Every message and button press passes here."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from core.config.schema import Config
from core.database import Db
from core.people import Chat, Person, Role
from gateway.access import access_warnings
from gateway.access.allowlists import ANYONE, LOCAL_PLATFORMS, Lists, prepared, split
from pairing import codes, ids

_STRANGER, _GROUP = "any stranger", "any group"  # Ids that no list can hold.


class Access(NamedTuple):
    allowed: bool
    step: int  # The step that decided, from 1 to 6; 0 for the terminal and the console.
    reason: str
    role: Role | None

    def __bool__(self) -> bool:
        return self.allowed


class Admitted(NamedTuple):
    person: Person  # The id is `*`, `role:ID` or `chat:ID` where a whole crowd is admitted.
    access: Access


def _is_user_authorized(db: Db, config: Config, person: Person, chat: Chat | None = None) -> Access:
    """The first step that admits this person, and the best role that any step gives them.

    Without `chat`, the answer is for a direct message.
    """
    if person.platform in LOCAL_PLATFORMS:
        return Access(True, 0, f"at the {person.platform}", Role.OWNER)
    user = ids.normalize(person.platform, person.id)
    if user == ANYONE or not ids.is_one_person(person.platform, user):
        return Access(False, 6, "an anonymous sender is never admitted", None)
    allowlists = prepared(config)
    lists = allowlists.on(person.platform)
    pairing = codes.find_paired(db, person)
    group = ids.normalize(person.platform, chat.id) if chat and chat.id != person.id else None
    in_group = group is not None
    roles = {ids.normalize(person.platform, role) for role in person.roles}
    # Step, whether it matches, whether it names this very person, and the reason.
    routes = (
        (1, config.platform(person.platform).allow_all_users, False, "the platform allows all"),
        (2, pairing is not None, True, "paired"),
        (3, user in lists.users, True, "on the platform's allowlist"),
        (3, in_group and user in lists.group_users, True, "on the allowlist for groups"),
        (3, ANYONE in lists.users, False, "the platform's allowlist has *"),
        (3, in_group and ANYONE in lists.group_users, False, "the allowlist for groups has *"),
        (3, bool(roles & lists.roles), False, "holds an allowed role"),
        (3, in_group and bool({group, ANYONE} & lists.chats), False, "in an allowed chat"),
        (4, user in lists.global_users, True, "on the global allowlist"),
        (4, ANYONE in lists.global_users, False, "the global allowlist has *"),
        (5, config.gateway.allow_all_users, False, "the gateway allows all"),
    )
    hits = [(step, by_name, reason) for step, matches, by_name, reason in routes if matches]
    if not hits:
        return Access(False, 6, "not paired, and on no allowlist", None)

    if allowlists.names_owners:
        owns = user in lists.owners
    elif allowlists.lists_people:
        owns = user in lists.users or user in lists.global_users
    else:
        owns = pairing is not None and pairing.owner
    known = any(by_name for _, by_name, _ in hits)
    role = Role.OWNER if owns else Role.USER if known else Role(config.gateway.open_role)
    step, _, reason = hits[0]
    return Access(True, step, reason, role)


authorize = _is_user_authorized


def may_own(config: Config) -> bool:
    """Whether the settings leave ownership to the first person paired."""
    allowlists = prepared(config)
    return not (allowlists.names_owners or allowlists.lists_people)


def owners(db: Db, config: Config) -> list[Person]:
    """The owners who can be sent a direct message and answer it: admitted, on a live platform."""
    allowlists = prepared(config)
    first = codes.paired_owner(db)
    people = []
    for platform in config.enabled_platforms():
        lists = allowlists.on(platform)
        if allowlists.names_owners:
            users = set(lists.owners)
        elif allowlists.lists_people:
            users = _listed(config, platform, lists)
        else:
            users = {first.user_id} if first and first.platform == platform else set()
        people += [Person(platform, u) for u in sorted(users) if not ids.fault(platform, u)]
    return [person for person in people if authorize(db, config, person).role is Role.OWNER]


def everyone(db: Db, config: Config) -> list[Admitted]:
    """Who has access and through which step: each person known by id, then each crowd."""
    allowlists = prepared(config)
    enabled = config.enabled_platforms()
    people = {each.person.key: each.person for each in codes.paired(db)}
    crowds: list[Admitted] = []
    for platform in dict.fromkeys((*enabled, *allowlists.platforms)):
        lists = allowlists.on(platform)
        users = set(lists.users | lists.group_users | lists.owners)
        if platform in enabled:
            users |= _listed(config, platform, lists)
            crowds += _crowds(db, config, platform, lists)
        for user in sorted(users):
            if not ids.fault(platform, user):
                people.setdefault(f"{platform}:{user}", Person(platform, user))
    found = (Admitted(each, anywhere(db, config, each)) for each in people.values())
    return [each for each in (*found, *crowds) if each.access.allowed]


def ways_in(db: Db, config: Config, person: Person) -> list[str]:
    """Sentences that say how this person is, or could be, admitted."""
    if access := anywhere(db, config, person):
        return [f"{person.key} is still admitted (step {access.step}: {access.reason})."]
    lists = prepared(config).on(person.platform)
    crowds = (("with an allowed role", lists.roles), ("in an allowed chat", lists.chats))
    return [f"{person.key} is still admitted {how}." for how, entries in crowds if entries]


def example_of(listed: Person) -> tuple[Person, list[Chat]]:
    """Someone whom an entry of `everyone` stands for, and the chats that may admit them."""
    platform, (kind, _, name) = listed.platform, listed.id.partition(":")
    if kind == "chat":
        return Person(platform, _STRANGER), [Chat(platform, name)]
    if kind in ("role", ANYONE):
        listed = Person(platform, _STRANGER, roles=(name,) if name else ())
    return listed, [Chat.direct(platform, listed.id), Chat(platform, _GROUP)]


def warnings(db: Db, config: Config, except_about: Container[str] = ()) -> list[str]:
    """What the operator should know about the settings that admit people, each with its fix."""
    found = [
        *access_warnings.about_openness(config, anyone_paired=bool(codes.paired(db))),
        *access_warnings.about_entries(config),
    ]
    for key, _, person in access_warnings.named_people(config):
        if person.key not in except_about and not authorize(db, config, person):
            setting = access_warnings.setting(config, key)
            found.append(
                f"{setting} names {person.key}, whom nothing admits to a direct message. "
                f"Add them to {person.platform.upper()}_ALLOWED_USERS, or pair them."
            )
    first = codes.paired_owner(db)
    displaced = first and authorize(db, config, first.person).role is not Role.OWNER
    if first and displaced and not prepared(config).names_owners:
        found.append(
            f"{first.person.key} was paired first, but the people on the allowlists are now "
            f'the owners. To choose, set gateway.owners, such as ["{first.person.key}"].'
        )
    if config.enabled_platforms() and not owners(db, config) and everyone(db, config):
        found.append(
            "No owner can be reached in a chat, so a request that needs one is denied. "
            'Set gateway.owners, such as ["telegram:123456789"].'
        )
    return list(dict.fromkeys(found))


def _listed(config: Config, platform: str, lists: Lists) -> set[str]:
    """Who is listed here. A global id with no prefix counts where it looks at home."""
    prefixed = {
        ids.normalize(platform, user)
        for prefix, user in map(split, config.gateway.allowed_users)
        if prefix == platform
    }
    return {*lists.users, *prefixed, *(u for u in lists.global_users if ids.is_usual(platform, u))}


def anywhere(db: Db, config: Config, person: Person) -> Access:
    """Their access in a direct message or, failing that, in a group that no list names."""
    group = Chat(person.platform, _GROUP)
    return authorize(db, config, person) or authorize(db, config, person, group)


def _crowds(db: Db, config: Config, platform: str, lists: Lists) -> Iterator[Admitted]:
    """Each way in for people who are not listed, found by asking about a stranger."""
    stranger = Person(platform, _STRANGER)
    if access := anywhere(db, config, stranger):
        yield Admitted(Person(platform, ANYONE), access)
    for role in sorted(lists.roles - {ANYONE}):
        holder = Person(platform, stranger.id, roles=(role,))
        yield Admitted(Person(platform, f"role:{role}"), authorize(db, config, holder))
    for chat in sorted(lists.chats - {ANYONE}):
        access = authorize(db, config, stranger, Chat(platform, chat))
        yield Admitted(Person(platform, f"chat:{chat}"), access)
