"""Session covers a task, and nothing worse. Commands here are only classified."""

from contextlib import closing
from dataclasses import replace

import pytest
from msgspec import structs

from approvals.classifier.policy import assess
from approvals.classifier.relays import calls
from approvals.explanation import OWNER
from approvals.standing import grants
from core.config.relays import NEW_HOME
from core.config.schema import Config
from core.database import connect
from tests.policy_support import SITE, assessed

HIDING = replace(SITE, hidden=("/home/op/.ssh", "/home/op/.codex", "/home/op/.gatehouse"))
RELAYING = structs.replace(Config(), terminal=structs.replace(Config().terminal, relays=NEW_HOME))
#: What was granted; what that covers; what it does not.
TASKS = [
    (
        "rm -rf build",
        ["rm -r build/", "rm -rf build/a ./build/*.o", "cd build && rm -rf x"],
        ["rm -rf docs", "rm -rf build2", "rm -rf .", "rm -rf build docs", "rm -rf build/../docs"],
    ),
    ("rm -rf __pycache__", [], ["rm -rf docs", "rm -rf $x", "ls | xargs rm -rf __pycache__"]),
    ("rm -rf out/*.tmp", ["rm -rf out/a.tmp"], ["rm -rf out", "rm -rf out/*", "rm -rf out/.a.tmp"]),
    ("rm -rf *", ["rm -rf docs"], ["rm -rf .git", "rm -rf ."]),
    ('d=a; rm -rf "$d"', [], ['d=b; rm -rf "$d"', "rm -rf a"]),
    ("find . -name '*.o' -delete", [], ["find . -name '*.o' -o -type f -delete"]),
    ("git checkout -- a", ["ls; git checkout -- a"], ["git checkout -- .", "git reset --hard"]),
    ("git branch -D old", [], ["git branch -D main", "cd lib && git branch -D old"]),
    (
        "npx wrangler deploy | tail",
        ["make && npx wrangler deploy 2>&1 | head -3"],
        [
            *("npx wrangler deploy -e prod", "npx -p other wrangler deploy"),
            *("ls | xargs npx wrangler deploy", "cat a | npx wrangler deploy"),
            *("cat a | (npx wrangler deploy)", "ENV=prod npx wrangler deploy"),
        ],
    ),
    ("psql -c 'DROP TABLE t'", [], ["psql -c 'DROP TABLE users'", "psql -h db -c 'DROP TABLE t'"]),
    ("echo 'DROP TABLE t' | psql", [], ["echo 'DROP TABLE users' | psql"]),
    ("{ psql; } <<< 'DROP TABLE t'", [], ["{ psql; } <<< 'DROP TABLE users'"]),
    ("python3 -c 1", ["node -e 2", "cd lib && python3 -c 3"], ["cd /tmp && python3 -c 1"]),
    (
        "git push -u origin fix",
        ["git push origin fix 2>&1 | tail -3"],
        [
            *(f"git push origin {rest}" for rest in ("main", "fix -f", "+fix", ":fix", "fix:main")),
            *("git push fork fix", "git push origin fix --tags", "cd lib && git push origin fix"),
            "git push origin fix; cat notes",
        ],
    ),
    (
        "ssh web uptime",
        [
            "ssh -o BatchMode=yes web 'ls /opt; docker ps | head -3' 2>/dev/null | grep -c a",
            "ssh web 'ls -l /opt/* a.env; tail /var/log/*.log | rg a; grep -n a compose.yml'",
        ],
        [
            *(f"ssh web '{c}'" for c in ("./deploy", "ls > a", "cat .env", "sort -o a b", "$x")),
            *(f"ssh web '{c}'" for c in ("docker rm a", "sed -n wb a", "find -fls a", "sudo ls")),
            *(f"ssh web '{c}'" for c in ("cat .env*", "cat app.env", "cat .*", "head tls.key")),
            *(f"ssh web '{c}'" for c in ("grep -r PASS /opt", "rg PASS /opt", "cat secrets.yml")),
            *("ssh db uptime", "ssh root@web uptime", "ssh -p 2 web uptime", "ssh web"),
            *("ssh -i ~/.ssh/root web uptime", "ssh -o StrictHostKeyChecking=no web uptime"),
            *("ssh -R 80:a:80 web uptime", "ssh web -o ProxyCommand=ls uptime", "ssh web ls > a"),
            *('ssh web "echo $TOKEN"', "ssh web uptime; cat link", "ssh web ls; rg key | head"),
            "ssh web ls | rg -e key link",
        ],
    ),
    (
        "sed -n 1,9p ~/.codex/plugins/a/SKILL.md",
        ["cat /home/op/.codex/plugins/b.md | head"],
        [
            *("cat ~/.codex/auth.json", "cat ~/.codex/sessions/a", "cat ~/.codex/*/a"),
            *("sed -i 1p ~/.codex/plugins/a", "cat ~/.codex/plugins/a link"),
            *("cat ~/.codex/plugins/../config.toml", "rg --pre=x a ~/.codex/plugins/b"),
        ],
    ),
    (
        "apt-get update && apt-get install -y jq",
        ["apt install -qy g++ make"],
        [
            *(f"apt-get {rest}" for rest in ("install ./a.deb", "install nginx-", "upgrade")),
            *("apt-get -o APT::Update::Pre-Invoke::=id update", "sudo apt-get install jq"),
        ],
    ),
]


@pytest.fixture
def db(home):
    with closing(connect(home)) as db:
        yield db


def covered(db, seen, config):
    assert seen.action.findings or seen.host_reason, f"{seen.action.text} asks nothing"
    return grants.covering(db, seen, OWNER, config, 1) is not None


def test_session_covers_the_same_task_and_no_other(db):
    config = Config()
    for granted, same, others in TASKS:
        seen = assessed(granted, site=HIDING)
        grants.end_session(db, OWNER.conversation.key)
        grants.grant_session(db, seen.action, OWNER, by="ana", now=0)
        for command in (granted, *same, *others):
            later = assessed(command, site=HIDING)
            assert covered(db, later, config) is (command not in others), (granted, command)
            if command in others:
                assert grants.offers(later, config).scope != grants.offers(seen, config).scope


def test_session_on_a_relay_covers_its_task_and_never_the_host(db):
    def call(line):
        return assess(calls.action_of(line.split(), SITE.directory), SITE, RELAYING)

    push = "git push https://a.example/b.git"
    grants.grant_session(db, call(f"{push} 1a:refs/heads/fix").action, OWNER, by="ana", now=0)
    grants.grant_session(db, call("gh pr comment 7 -b a").action, OWNER, by="ana", now=0)
    assert covered(db, call(f"{push} 2b:refs/heads/fix"), RELAYING)
    assert covered(db, call("gh pr comment 7 -b b"), RELAYING)
    for worse in (f"{push} 2b:refs/heads/main", f"{push} +2b:refs/heads/fix", "gh pr merge 7"):
        assert not covered(db, call(worse), RELAYING)
    assert not covered(db, assessed("gh pr comment 7 -b a", host=True), RELAYING)
    assert not grants.offers(call(f"{push} +2b:refs/heads/fix"), RELAYING).session


def test_a_grant_stored_without_a_scope_still_covers_its_rule(db):
    grants.grant_session(db, assessed("rm -rf a").action, OWNER, by="ana", now=0)
    assert [each.directory for each in grants.listing(db, Config(), 1)] == ["/srv/work/a"]
    db.execute("UPDATE session_grants SET directory = ''")  # As release 0.1.0 wrote it.
    assert covered(db, assessed("rm -rf docs"), Config())
    assert not covered(db, assessed("git reset --hard"), Config())


def test_the_card_names_what_session_covers():
    offer = grants.offers(assessed("rm -rf build /tmp/a; git reset --hard"), Config()).session
    assert offer.startswith("recursive delete under build, under /tmp/a; git reset --hard (")
    assert "in this exact step, in this conversation" in offer
