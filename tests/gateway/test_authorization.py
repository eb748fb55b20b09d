import msgspec
import pytest

from core.config.platforms import Platforms
from core.config.schema import Config
from core.database import transaction
from core.people import Chat, Person, Role
from gateway.access.allowlists import prepared
from gateway.access.authorization import authorize, everyone, may_own, owners, warnings
from pairing import codes

ONE, TWO = Person("telegram", "1"), Person("telegram", "2")
GROUP = Chat("telegram", "-100", "7")


@pytest.fixture
def db(home):
    with transaction(home) as db:
        yield db


def configured(gateway=None, approvers=None, platform="telegram", **settings):
    section = "platforms" if platform in Platforms.__struct_fields__ else "other_platforms"
    data = {
        section: {platform: {"token": "t", **settings}},
        "gateway": gateway or {},
        "approvals": {"approvers": approvers or {}},
    }
    return msgspec.convert(data, Config)


def pair(db, person, config):
    code = codes.request(db, person, 1e6).code
    codes.approve(db, person.platform, code, by="x", now=1e6, may_own=may_own(config))


@pytest.mark.parametrize("step", range(1, 7))
def test_the_first_step_that_matches_decides(db, step):
    config = configured(
        {"allowed_users": ["1"] * (step <= 4), "allow_all_users": step <= 5},
        allow_all_users=step <= 1,
        allow_from=["1"] * (step <= 3),
    )
    if step <= 2:
        pair(db, ONE, config)
    access = authorize(db, config, ONE)
    assert (access.step, access.allowed, bool(access)) == (step, step < 6, step < 6)
    assert access.role == {5: Role.GUEST, 6: None}.get(step, Role.OWNER)


@pytest.mark.parametrize(
    ("settings", "in_dm", "in_group"),
    [
        ({"allow_from": ["*"]}, "guest", "guest"),
        ({"allow_from": ["*"], "gateway": {"open_role": "user"}}, "user", "user"),
        ({"allow_from": ["*", "1"]}, "owner", "owner"),
        ({"allow_from": ["11", "@1", "slack:1"]}, None, None),
        ({"allow_from": ["1"], "gateway": {"owners": ["telegram:2"]}}, "user", "user"),
        ({"allow_from": ["1"], "gateway": {"owners": ["1", "telegram:*"]}}, "user", "user"),
        ({"allow_from": ["1"], "allow_admin_from": ["2"]}, "user", "user"),
        ({"allow_all_users": True, "allow_admin_from": ["1"]}, "owner", "owner"),
        ({"allow_all_users": True, "gateway": {"owners": ["Telegram: 1"]}}, "owner", "owner"),
        ({"gateway": {"owners": ["telegram:1"]}}, None, None),
        ({"gateway": {"allowed_users": ["telegram:1"]}}, "owner", "owner"),
        ({"gateway": {"allowed_users": ["discord:1", "discord:*"]}}, None, None),
        ({"gateway": {"allowed_users": ["*"]}}, "guest", "guest"),
        ({"group_allow_from": ["1"]}, None, "user"),
        ({"group_allow_from": ["*"]}, None, "guest"),
        ({"group_allowed_chats": ["-100", "1"]}, None, "guest"),
        ({"group_allowed_chats": ["*"]}, None, "guest"),
        ({"group_allowed_chats": ["-200"]}, None, None),
    ],
)
def test_each_route_gives_its_role(db, settings, in_dm, in_group):
    config = configured(**settings)
    roles = [authorize(db, config, ONE, c).role for c in (None, Chat("telegram", "1"), GROUP)]
    assert roles == [in_dm, in_dm, in_group]


def test_a_platform_role_admits_a_guest_and_a_display_name_admits_nobody(db):
    config = configured(platform="discord", allowed_roles=["<@&5>"], allow_from=["7"])
    assert authorize(db, config, Person("discord", "1", roles=("4", "5"))).role is Role.GUEST
    assert not authorize(db, config, Person("discord", "5", name="7", roles=("7",)))


@pytest.mark.parametrize("platform", ["terminal", "console"])
def test_local_people_are_always_owners(db, platform):
    config = configured({"owners": ["telegram:1"]})
    assert authorize(db, config, Person(platform, "me")).role is Role.OWNER


@pytest.mark.parametrize("shared", ["1087968824", "136817688", "777000"])
def test_an_anonymous_sender_is_refused_whatever_the_settings(db, shared):
    config = configured(allow_all_users=True, allow_from=[shared])
    assert not authorize(db, config, Person("telegram", shared), GROUP)


@pytest.mark.parametrize(
    ("platform", "entry", "sender", "other"),
    [
        ("whatsapp", "+1 (555) 123-4567", "15551234567", "15551234567@lid"),
        ("whatsapp", "001.555.123.4567", "15551234567:3@s.whatsapp.net", "5551234567"),
        ("whatsapp", "\u202a+44 (0)20\u00a07946\u20110000\u202c", "442079460000", "44207946000"),
        ("whatsapp", "US.1349", "US.1349", "1349"),
        ("email", "Kay <Kay@Example.org>", "kay@example.ORG", "\u212aay@example.org"),
        ("email", "mailto:a@example.org", "a@example.org", "a+b@example.org"),
        ("email", "a@example.org", "a@example.org", "a@example.org.example"),
        ("discord", "<@!123>", "123", "1234"),
        ("slack", "<@u01abc|name>", "U01ABC", "U01AB"),
        ("matrix", "@a:example.org", "@a:example.org", "@A:example.org"),
    ],
)
def test_spellings_of_one_id_match_and_its_neighbours_do_not(db, platform, entry, sender, other):
    for config in (
        configured(platform=platform, allow_from=[entry]),
        configured({"allowed_users": [f"{platform}:{entry}"]}, platform=platform),
    ):
        assert authorize(db, config, Person(platform, sender))
        assert not authorize(db, config, Person(platform, other))
        assert warnings(db, config) == []


def test_the_first_person_paired_owns_only_while_the_settings_name_nobody(db):
    config = configured()
    pair(db, ONE, config)
    pair(db, TWO, config)
    assert owners(db, config) == [ONE]
    assert authorize(db, config, TWO).role is Role.USER
    assert owners(db, configured({"owners": ["telegram:2"]})) == [TWO]
    listed = configured(allow_from=["2"])
    assert owners(db, listed) == [TWO]
    assert "telegram:1 was paired first" in warnings(db, listed)[0]
    codes.revoke(db, "telegram", "1", by="x", now=1e6)
    assert not authorize(db, config, ONE)
    assert "No owner can be reached" in warnings(db, config)[-1]


def test_emptying_the_allowlist_promotes_nobody(db):
    pair(db, TWO, configured(allow_from=["1"]))
    assert authorize(db, configured(), TWO).role is Role.USER


def test_owners_are_those_who_can_be_reached(db):
    named = {"owners": ["telegram:1", "telegram:2", "slack:U1"], "allowed_users": ["1", "U1"]}
    assert owners(db, configured(named)) == [ONE]
    assert owners(db, configured({"allowed_users": ["1", "U1", "1" * 18]})) == [ONE]


def test_everyone_lists_people_then_crowds(db):
    config = configured(allow_from=["1", "@x"], group_allow_from=["3"], group_allowed_chats=["-1"])
    pair(db, TWO, config)
    assert [(p.id, access.step, access.role) for p, access in everyone(db, config)] == [
        ("2", 2, "user"),
        ("1", 3, "owner"),
        ("3", 3, "user"),
        ("chat:-1", 3, "guest"),
    ]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "No user allowlists configured"),
        ({"gateway": {"allow_all_users": True}}, "gateway.allow_all_users lets anyone"),
        ({"allow_from": ["*"]}, "allow_from lets anyone"),
        ({"allow_from": ["@name"]}, "Use the numeric user id"),
        ({"allow_from": ["1 2"]}, "can never match"),
        ({"allow_from": ["-100123"]}, "can never match"),
        ({"allow_from": ["\x1b[2J"]}, r'"\x1b[2J"'),
        ({"allow_from": ["1087968824"]}, "every anonymous sender"),
        ({"allow_from": ["@name"] * 25}, "5 more entries"),
        ({"platform": "whatsapp", "allow_from": ["020 7946 0000"]}, "with its country code"),
        ({"platform": "slack", "allow_from": ["bob"]}, "Use the member id"),
        ({"platform": "discord", "allowed_roles": ["Admins"]}, "Copy Role ID"),
        ({"group_allowed_chats": ["@group"]}, "the group's id"),
        ({"gateway": {"allowed_users": ["@name"]}}, "can never match"),
        ({"gateway": {"owners": ["1"]}}, "Write platform:id"),
        ({"gateway": {"owners": ["telegram:*"]}}, "one by one"),
        ({"gateway": {"owners": ["telgram:1"]}}, "no platform called telgram"),
        ({"gateway": {"owners": ["telegram:1"]}}, "telegram:1, whom nothing admits"),
        ({"approvers": {"ops": ["telegram:@x"]}}, "approvals.approvers.ops can never match"),
        ({"approvers": {"ops": ["telegram:2"]}}, "telegram:2, whom nothing admits"),
    ],
)
def test_a_doubtful_setting_is_reported_with_its_fix(db, settings, words):
    assert words in "\n".join(warnings(db, configured(**settings)))


def test_lists_are_prepared_once_for_each_config(db):
    old, new = configured(allow_from=["1"]), configured(allow_from=["2"])
    lists = prepared(old).on("telegram")
    assert not authorize(db, new, ONE)
    assert authorize(db, old, ONE)
    assert prepared(old).on("telegram") is lists
