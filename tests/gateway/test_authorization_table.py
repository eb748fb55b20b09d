"""Who is admitted: a row on each side of every condition. `make mutants` checks this table."""

import sqlite3
from contextlib import closing
from importlib.resources import files

import msgspec
import pytest

from core.config.schema import Config
from core.people import Chat, Person, Role
from gateway.access.authorization import _is_user_authorized
from pairing import codes

OWNER, USER, GUEST = Role.OWNER, Role.USER, Role.GUEST
ONE = Person("telegram", "1")
FIRST, SECOND = Person("telegram", "101"), Person("telegram", "102")  # Paired, in this order.
DM, GROUP = Chat("telegram", "1"), Chat("telegram", "-100")
MEMBER = Person("discord", "<@1>", roles=("4", "<@&5>"))
ELSEWHERE = {"owners": ["telegram:9"]}
REFUSED = (False, 6, "not paired, and on no allowlist", None)
ANONYMOUS = (False, 6, "an anonymous sender is never admitted", None)


def given(person=ONE, chat=None, gateway=None, **settings):
    platforms = {} if person.platform in ("terminal", "console") else {person.platform: settings}
    return msgspec.convert({"platforms": platforms, "gateway": gateway or {}}, Config), person, chat


def admitted(step, reason):
    return lambda role: (True, step, reason, role)


OPEN = admitted(1, "the platform allows all")
PAIRED = admitted(2, "paired")
LISTED = admitted(3, "on the platform's allowlist")
FOR_GROUPS = admitted(3, "on the allowlist for groups")
STAR = admitted(3, "the platform's allowlist has *")
GROUP_STAR = admitted(3, "the allowlist for groups has *")
BY_ROLE = admitted(3, "holds an allowed role")
BY_CHAT = admitted(3, "in an allowed chat")
GLOBAL = admitted(4, "on the global allowlist")
GLOBAL_STAR = admitted(4, "the global allowlist has *")
ALL_OPEN = admitted(5, "the gateway allows all")

TABLE = {
    "the terminal": (given(Person("terminal", "me")), (True, 0, "at the terminal", OWNER)),
    "the console": (given(Person("console", "me")), (True, 0, "at the console", OWNER)),
    "a sender called *": (given(Person("telegram", "*"), allow_from=["*"]), ANONYMOUS),
    "a shared id": (given(Person("telegram", "777000"), allow_all_users=True), ANONYMOUS),
    "a stranger": (given(), REFUSED),
    "a stranger in a group": (given(chat=GROUP), REFUSED),
    "named an owner, but not admitted": (given(gateway={"owners": ["telegram:1"]}), REFUSED),
    "an open platform": (given(allow_all_users=True), OPEN(GUEST)),
    "lifted by open_role": (given(gateway={"open_role": "user"}, allow_all_users=True), OPEN(USER)),
    "open and listed": (
        given(gateway=ELSEWHERE, allow_all_users=True, allow_from=["1"]),
        OPEN(USER),
    ),
    "paired first": (given(FIRST), PAIRED(OWNER)),
    "paired later": (given(SECOND), PAIRED(USER)),
    "paired first, with others listed": (given(FIRST, allow_from=["1"]), PAIRED(USER)),
    "paired first, with owners named": (given(FIRST, gateway=ELSEWHERE), PAIRED(USER)),
    "listed": (given(allow_from=["1"]), LISTED(OWNER)),
    "another is listed": (given(allow_from=["11"]), REFUSED),
    "listed under another spelling": (given(MEMBER, allow_from=["1"]), LISTED(OWNER)),
    "listed, with others named": (given(gateway=ELSEWHERE, allow_from=["1"]), LISTED(USER)),
    "listed and named": (
        given(gateway={"owners": ["telegram:1"]}, allow_from=["1"]),
        LISTED(OWNER),
    ),
    "listed for groups": (given(chat=GROUP, group_allow_from=["1"]), FOR_GROUPS(USER)),
    "listed for groups, in a DM": (given(chat=DM, group_allow_from=["1"]), REFUSED),
    "listed for groups, in no chat": (given(group_allow_from=["1"]), REFUSED),
    "a * on the list": (given(allow_from=["*", "2"]), STAR(GUEST)),
    "a * for groups": (given(chat=GROUP, group_allow_from=["*"]), GROUP_STAR(GUEST)),
    "a * for groups, in a DM": (given(chat=DM, group_allow_from=["*"]), REFUSED),
    "an allowed role": (given(MEMBER, allowed_roles=["5"]), BY_ROLE(GUEST)),
    "another role": (given(MEMBER, allowed_roles=["6"]), REFUSED),
    "an allowed chat": (given(chat=GROUP, group_allowed_chats=["-100"]), BY_CHAT(GUEST)),
    "a chat under another spelling": (
        given(Person("slack", "U1"), Chat("slack", "c01"), group_allowed_chats=["C01"]),
        BY_CHAT(GUEST),
    ),
    "another chat": (given(chat=GROUP, group_allowed_chats=["-200"]), REFUSED),
    "any chat": (given(chat=GROUP, group_allowed_chats=["*"]), BY_CHAT(GUEST)),
    "any chat, in a DM": (given(chat=DM, group_allowed_chats=["*"]), REFUSED),
    "listed globally": (given(gateway={"allowed_users": ["1"]}), GLOBAL(OWNER)),
    "listed globally, with others named": (
        given(gateway={"allowed_users": ["1"], **ELSEWHERE}),
        GLOBAL(USER),
    ),
    "a global *": (given(gateway={"allowed_users": ["*"]}), GLOBAL_STAR(GUEST)),
    "an open gateway": (given(gateway={"allow_all_users": True}), ALL_OPEN(GUEST)),
}


@pytest.fixture(autouse=True)
def home():
    """No row touches the disk, so none needs the usual temporary home."""


@pytest.fixture(scope="module")
def db():
    with closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        for name in ("001_audit.sql", "002_pairing.sql"):
            db.executescript(files("core").joinpath("migrations", name).read_text())
        for person in (FIRST, SECOND):
            code = codes.request(db, person, 1e6).code
            codes.approve(db, person.platform, code, by="x", now=1e6, may_own=True)
        yield db


@pytest.mark.parametrize("row", TABLE)
def test_the_first_step_admits_and_the_best_role_holds(db, row):
    arguments, expected = TABLE[row]
    assert _is_user_authorized(db, *arguments) == expected
