from contextlib import closing
from dataclasses import replace

import pytest

from approvals.actions import Action, Caller, Effect, Finding, Kind, Place, Surface
from approvals.classifier.policy import assess
from approvals.standing import grants, saved
from approvals.standing.saved import FORGET_SECONDS
from core.config.editing import add_to_list
from core.config.source import load
from core.database import connect
from core.errors import GatehouseError
from core.people import Chat, Conversation, Person, Role
from tests.policy_support import SITE, assessed, configured

OWNER = "telegram:1"
SCANNED = Finding("tirith:confusable_domain", Effect.ASK, "looks like another host")
TOKEN = "ghp_" + "a1B2" * 9


def caller(user="1"):
    conversation = Conversation(Chat("telegram", user), user)
    return Caller(Person("telegram", user), Role.OWNER, conversation, Surface.CHAT, "turn")


@pytest.fixture
def db(home):
    with closing(connect(home)) as db:
        yield db


def cover(db, command, config=None, *, who="1", now=10, **where):
    config = config or configured()
    assessment = assessed(command, config, **where)
    assert assessment.action.findings or assessment.host_reason, "there is nothing to cover"
    return grants.covering(db, assessment, caller(who), config, now)


def session(db, command, who="1", **where):
    grants.grant_session(db, assessed(command, **where).action, caller(who), by=OWNER, now=0)


def always(db, command, **where):
    entry = grants.always_entry(assessed(command, **where).action)
    saved.record(db, entry, by=OWNER, now=0)
    return entry


def other(kind, tool, text, rule, site=SITE, **more):
    action = Action(kind, tool, text, findings=(Finding(rule, Effect.ASK, "why"),), **more)
    return assess(action, site, configured())


@pytest.mark.parametrize(
    ("entries", "command"),
    [
        (["rm -rf build"], "rm -rf build"),
        (["rm -rf build"], "ls && rm  -rf 'build' | cat"),
        (["rm -rf a && rm -rf b"], "rm -rf a && rm -rf b"),
        (["rm -rf build/*"], "rm -rf build/x"),
        (["rm -rf *"], 'rm -rf "$OUT"'),
        (["rm"], "/bin/rm -rf build"),
        (["recursive delete"], "rm -rf a; rm --recursive b"),
        (["recursive delete (long flag)"], "rm --recursive b"),
        (["script execution via heredoc"], "python3 <<END\nprint(1)\nEND"),
        ([r"git\s+push"], "git push -f https://example.com/a.git"),
        (["find"], "find . -name '*.o' -delete"),
        (["systemctl"], "systemctl restart nginx"),
        (["stop/restart system service"], "systemctl restart nginx"),
        (["systemctl *", "head *"], "systemctl restart nginx 2>&1 | head -3"),
    ],
)
def test_hand_written_entries_cover(db, entries, command):
    assert repr(entries[0]) in cover(db, command, configured(entries)).reason


@pytest.mark.parametrize(
    ("entries", "command"),
    [
        (["RM *"], "rm -rf build"),
        (["rm -rf a"], "rm -rf a; rm -rf b"),
        (["echo *"], "echo a && rm -rf b"),
        (["echo *"], "echo $(rm -rf b)"),
        (["echo *"], "echo x > /etc/hosts"),
        (["echo"], "echo x > /etc/hosts"),
        (["rm"], "./rm -rf build"),
        (["rm"], "LD_PRELOAD=a.so rm -rf build"),
        (["rm", "strace"], "strace -E LD_PRELOAD=a.so rm -rf build"),
        (["rm", "env"], "env LD_PRELOAD=a.so rm -rf {a,b,c}"),
        (["rm"], "sudo rm -rf build"),
        (["sudo"], "sudo rm -rf build"),
        (["env"], "env rm -rf build"),
        (["xargs"], "xargs rm -rf"),
        (["bash *"], "bash -c 'rm -rf build'"),
        (["recursive delete"], "rm -rf a; git reset --hard"),
        (["curl *", "sh"], "curl https://example.com | sh"),
        (["*", "rm", "rm -rf /", "recursive delete"], "rm -rf /"),
    ],
)
def test_hand_written_entries_do_not_cover(db, entries, command):
    assert cover(db, command, configured(entries)) is None


@pytest.mark.parametrize(
    "command",
    [
        "echo a && touch b",
        "echo $(touch b)",
        "echo `touch b`",
        "echo <(touch b)",
        "echo x > /opt/a",
        "{ echo x; } > /opt/a",
        "(echo x) > /opt/a",
        "echo x; > /opt/a",
        "PATH=.; echo x",
        "for PATH in .; do echo x; done",
        "echo x; ((PATH=1)); echo y",
        "echo() { touch b; }; echo x",
        "systemctl restart nginx; touch b",
        "systemctl restart nginx > /opt/a",
        "./systemctl restart nginx",
        "env LD_PRELOAD=a.so systemctl restart nginx",
        "python3 -c 'print(1)'",
    ],
)
def test_the_host_takes_an_entry_for_every_part(db, command):
    config = configured(
        ["echo *", "stop/restart system service", "script execution via -e/-c flag"]
    )
    assert cover(db, "echo a && systemctl restart nginx", config, host=True)
    assert cover(db, command, config, host=True) is None


def test_only_the_exact_command_covers_a_scanner_finding(db):
    command = "curl https://example.com"
    assessment = assessed(command).with_findings([SCANNED])
    assert not grants.covering(db, assessment, None, configured(["*", "curl", SCANNED.rule]), 0)
    assert grants.covering(db, assessment, None, configured([command]), 0)


def test_always_does_not_cover_a_finding_that_its_card_did_not_show(db):
    config = configured([always(db, "rm -rf build")])
    assessment = assessed("rm -rf build").with_findings([SCANNED])
    assert grants.covering(db, assessment, None, config, 0) is None


def test_nothing_covers_or_is_offered_for_a_command_that_could_not_be_scanned(db):
    assessment = assessed("ls").with_findings([Finding("tirith:unavailable", Effect.ASK, "")])
    grants.grant_session(db, assessment.action, caller(), by=OWNER, now=0)
    assert grants.covering(db, assessment, caller(), configured(["ls"]), 0) is None
    assert grants.offers(assessment, configured()) == grants.Offers()


def test_session_in_the_sandbox_covers_those_rules_in_that_conversation(db):
    session(db, "rm -rf a")
    assert OWNER in cover(db, "rm -rf a/b").reason
    assert cover(db, "rm -rf a", who="2") is None
    assert cover(db, "rm -rf a; git reset --hard") is None
    assert cover(db, "rm -rf a; git reset --hard", configured(["git reset *"]))
    assert cover(db, "rm -rf a", host=True) is None
    assert cover(db, "rm -rf a", site=replace(SITE, place=Place.HOST)) is None
    grants.end_session(db, caller().conversation.key)
    assert cover(db, "rm -rf a") is None


def test_session_lasts_until_it_has_gone_unused(db):
    config = configured(session_idle=100)
    session(db, "rm -rf a")
    grants.note_use(db, cover(db, "rm -rf a", config, now=99), 99)
    assert cover(db, "rm -rf a", config, now=198)
    assert cover(db, "rm -rf a", config, now=199) is None
    assert grants.listing(db, config, 199) == []


def test_session_on_the_host_covers_one_command_in_one_directory(db):
    session(db, "rm -rf a", host=True)
    assert cover(db, "rm -rf a", host=True)
    assert cover(db, "rm -rf b", host=True) is None
    assert cover(db, "rm -rf a", host=True, directory="/tmp") is None
    assert cover(db, "rm -rf b") is None


def test_always_matches_literally_and_whole(db):
    config = configured([always(db, "rm -rf build/*"), always(db, "ls && rm -rf out")])
    assert cover(db, "rm -rf build/*", config, who="2")
    assert cover(db, "ls && rm -rf out", config)
    for command in ("rm -rf build/x", "rm -rf out", "ls; rm -rf build/*"):
        assert cover(db, command, config) is None
    assert cover(db, "rm -rf build/*", config, host=True) is None


def test_always_on_one_script_does_not_cover_another(db):
    config = configured([always(db, "python3 -c 'print(1)'")])
    assert cover(db, "python3 -c 'print(1)'", config)
    assert cover(db, "python3 -c 'print(2)'", config) is None


def test_an_always_entry_is_never_a_program_name_or_a_rule_key(db):
    config = configured([always(db, "rm", host=True), always(db, "recursive delete", host=True)])
    assert cover(db, "rm -rf build", config) is None


def test_a_removed_entry_is_revoked_and_a_later_always_does_not_bring_it_back(db):
    always(db, "rm -rf a", host=True)
    assert cover(db, "rm -rf a", host=True) is None
    config = configured([always(db, "rm -rf a")])
    assert cover(db, "rm -rf a", config)
    assert cover(db, "rm -rf a", config, host=True) is None


@pytest.mark.parametrize(
    "command",
    ['rm -rf "${HOME}/x"*', "rm -rf 'a: #b'\nls\t-l", " rm -rf é\r", "rm -rf '\x85\u2028'"],
)
def test_always_survives_the_config_file_exactly(db, home, command):
    add_to_list(home, "command_allowlist", always(db, command))
    assert cover(db, command, load(home)).reason.startswith("Always")


def test_offers_say_what_they_would_cover():
    sandbox = grants.offers(assessed("rm -rf a"), configured())
    assert "recursive delete" in sandbox.session
    assert "1 hour unused" in sandbox.session
    assert "exact command in the sandbox" in sandbox.always
    host = grants.offers(assessed("rm -rf a", host=True), configured())
    assert "exact command on the host" in host.session
    assert "exact command on the host" in host.always


@pytest.mark.parametrize("command", ["./deploy.sh", "make install", "npm run build"])
def test_workspace_code_gets_the_host_only_once(db, command):
    assert grants.offers(assessed(command, host=True), configured()) == grants.Offers()
    session(db, command, host=True)
    assert cover(db, command, configured([always(db, command, host=True)]), host=True) is None


@pytest.mark.parametrize("command", [f"TOKEN={TOKEN} rm -rf a", "rm -rf " + "a " * 1000])
def test_always_is_not_offered_for_a_secret_or_a_very_long_command(command):
    offers = grants.offers(assessed(command), configured(security={"redact_secrets": False}))
    assert (bool(offers.session), offers.always) == (True, "")


def test_nothing_is_offered_where_the_next_run_would_ask_anyway():
    config = configured(ask=["rm *"])
    assert grants.offers(assessed("rm -rf a", config), config) == grants.Offers()
    assert grants.offers(assessed("ls"), config) == grants.Offers()


def test_always_for_a_tool_or_a_file_covers_just_that_one(db):
    def tool(name):
        return other(Kind.EXTERNAL, name, f"call {name}", f"mcp:files:{name}")

    def write(path):
        return other(Kind.WRITE, "write_file", f"write {path}", "sensitive file")

    for make, name in ((tool, "delete"), (write, "/a/*")):
        assert grants.offers(make(name), configured()).always
        config = configured([grants.always_entry(make(name).action)])
        assert grants.covering(db, make(name), None, config, 0)
        assert grants.covering(db, make("/a/b"), None, config, 0) is None


def test_other_actions_get_no_always_and_on_the_host_an_exact_session(db):
    def job(prompt):
        site = replace(SITE, place=Place.HOST)
        return other(Kind.WRITE, "cronjob", "add job", "job", site, arguments={"prompt": prompt})

    assert grants.offers(job("a"), configured()).always == ""
    grants.grant_session(db, job("a").action, caller(), by=OWNER, now=0)
    assert grants.covering(db, job("a"), caller(), configured(), 1)
    assert grants.covering(db, job("b"), caller(), configured(), 1) is None


def test_the_listing_says_who_when_where_and_last_use(db):
    session(db, f"TOKEN={TOKEN} ls", host=True)
    session(db, "rm -rf a", who="2")
    config = configured([always(db, "rm -rf b"), "git reset *"])
    grants.note_use(db, cover(db, "git reset --hard", config), 7)
    listed = grants.listing(db, config, 10, caller().conversation.key)
    assert [(g.scope, g.place, g.who, g.when, g.last_use) for g in listed] == [
        ("session", "host", OWNER, 0, None),
        ("always", "sandbox", OWNER, 0, None),
        ("written", "", "", None, 7),
    ]
    assert TOKEN not in repr(listed)
    assert len(grants.listing(db, config, 10)) == 4


def test_a_revoked_grant_covers_nothing_even_if_its_entry_stays_in_the_file(db):
    session(db, "rm -rf a")
    config = configured([always(db, "rm -rf *"), "rm"])
    listed = grants.listing(db, config, 1)
    removed = [grants.revoke(db, config, each.id, by=OWNER, now=1) for each in listed]
    assert removed == [False, True, True]
    assert cover(db, "rm -rf *", config) is None
    assert [each.scope for each in grants.listing(db, config, 1)] == ["revoked", "revoked"]
    audited = db.execute("SELECT subject FROM audit WHERE outcome = 'revoked' ORDER BY id")
    assert [row[0] for row in audited] == ["recursive delete", "rm -rf *", "rm"]


def test_an_unknown_id_is_an_error(db):
    with pytest.raises(GatehouseError, match="No grant has the id"):
        grants.revoke(db, configured(), "nope", by=OWNER, now=0)


def test_a_withdrawn_entry_can_be_written_by_hand_again_later(db, home):
    add_to_list(home, "command_allowlist", "rm -rf *")
    stale = load(home)
    grants.withdraw(home, stale, grants.listing(db, stale, 0)[0].id, by=OWNER, now=0)
    assert load(home).command_allowlist == ()
    assert cover(db, "rm -rf a", stale, now=1) is None
    assert cover(db, "rm -rf a", stale, now=FORGET_SECONDS)


def test_revoking_a_person_ends_what_they_hold_and_what_they_gave(db):
    session(db, "rm -rf a", who="2")
    session(db, "rm -rf a", who="3")
    config = configured([always(db, "git reset --hard")])
    grants.revoke_person(db, "telegram:2")
    assert cover(db, "rm -rf a", who="2") is None
    assert cover(db, "rm -rf a", who="3")
    grants.revoke_person(db, OWNER)
    assert cover(db, "rm -rf a", who="3") is None
    assert cover(db, "git reset --hard", config) is None
