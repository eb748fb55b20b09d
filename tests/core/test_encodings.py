"""A guessed encoding never decides policy, and a comment may hold any bytes."""

import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent.skills import manifest
from core.config import editing
from core.config.source import ConfigSource, load
from core.errors import ConfigError, GatehouseError
from core.textfiles import write_atomically
from gatehouse.hermes import import_all
from tests.support import cli, until

REUSING_HOME = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
COMMENT = "# účty".encode("cp1250")
LISTED = "security: {website_blocklist: {enabled: true, shared_files: [sites.txt]}}\n"


def refusal(path, line):
    return re.escape(f"{path}:{line}: this line is not UTF-8")


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("účty", "cp1250"), ("café", "cp1252"), ("счета", "cp1251"), ("口座", "cp932")],
)
@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("config.yaml", "# {0}\r\napprovals:\r\n  deny: ['*{0}*']\r\n", 3),
        ("config.yaml", "approvals:\n  quorum:\n    {0}: 2\n", 3),
        ("config.yaml", "approvals:\n  deny:\n  - >-\n    rm\n    {0}\n", 5),
        ("config.yaml", "approvals:\n  deny: ['a # {0}']\n", 2),
        ("config.yaml", "approvals:\n  rules:\n  - key: a\n    any_argument: [{0}]\n", 4),
        (".env", "# {0}\n\nTELEGRAM_ALLOWED_USERS={0}\n", 3),
        (".env", 'A="one\n# {0}"\n', 2),
        (".env", "A=1\n{0}\n", 2),
        ("sites.txt", "a.example # {0}\n{0}.example\n", 2),
    ],
)
def test_a_value_in_a_code_page_is_refused_by_file_and_line(home, name, text, line, word, encoding):
    home.config.write_text(LISTED)
    (home.path / name).write_bytes(text.format(word).encode(encoding))
    with pytest.raises(ConfigError, match=refusal(home.path / name, line)):
        ConfigSource(home, {})


def test_the_start_stops(home):
    home.config.write_bytes("approvals:\n  deny: ['*účty*']\n".encode("cp1250"))
    done = cli(home, "gateway", "run")
    assert done.returncode == 78 and re.search(refusal(home.config, 2), done.stderr)


@pytest.mark.parametrize("name", ["config.yaml", ".env", "sites.txt"])
async def test_a_live_edit_keeps_the_last_good_settings_and_tells_the_owners(world, name):
    listed = {"enabled": True, "shared_files": ["sites.txt"]}
    world.configure(approvals={"deny": ["*účty*"]}, security={"website_blocklist": listed})
    assert world.gateway.source.current.approvals.deny
    faulty = {"config.yaml": "approvals: {deny: ['*úč*']}", ".env": "A=úč", "sites.txt": "úč.cz"}
    write_atomically(world.home.path / name, faulty[name].encode("cp1250"))
    await world.chat.say(world.user, "run: touch účty.txt")
    await world.chat.sees(world.owner, f"{name}:1: this line is not UTF-8")
    await until(lambda: world.audit(event="decision", outcome="blocked"), world.audit)
    assert not list(world.workspace.rglob("*.txt"))


def test_a_mended_blocklist_clears_the_problem(home):
    home.config.write_text(LISTED)
    source, sites = ConfigSource(home, {}), home.path / "sites.txt"
    write_atomically(sites, "účty.example".encode("cp1250"))
    assert re.search(refusal(sites, 1), source.problem)
    write_atomically(sites, "účty.example ".encode() + COMMENT)
    assert source.problem == ""


@REUSING_HOME
@given(st.lists(st.sampled_from(b"\x80\x81\x9d\xa0\xe8\xfa\xff a#'"), min_size=1).map(bytes))
def test_bytes_in_a_comment_change_nothing_and_survive_every_edit(home, odd):
    note = b"# \xfa" + odd + b"."
    text = "%b\napprovals:  %b\n  %b\n  deny:\n  - '*účty*'  %b\n%b\n".encode()
    home.config.write_bytes(text % ((note,) * 5))
    home.env.write_bytes(b"%b\nA=1 %b\nB='2' %b\n" % ((note,) * 3))
    editing.add_to_list(home, "approvals.deny", "*café*", {})
    editing.set_value(home, "approvals.timeout", 9, {})
    editing.set_env(home, "A", "é", {})
    config = load(home, {})
    assert config.approvals.deny == ("*účty*", "*café*")
    assert (config.approvals.timeout, config.env["A"], config.env["B"]) == (9, "é", "2")
    assert (home.config.read_bytes().count(note), home.env.read_bytes().count(note)) == (5, 3)


def test_an_edit_never_saves_a_guess(home):
    home.config.write_bytes(before := "approvals:\n  deny: ['*účty*']\n".encode("cp1250"))
    with pytest.raises(ConfigError, match=refusal("config.yaml", 2)):
        editing.set_value(home, "approvals.timeout", 9, {})
    assert home.config.read_bytes() == before


def test_the_editor_is_given_the_bytes_as_they_are(home):
    home.config.write_bytes(COMMENT + "\napprovals: {deny: [účty]}\n".encode("cp1250"))
    done = cli(home, "config", "edit", EDITOR="sed -i '2c model: m'")
    assert done.returncode == 0, done.stderr
    assert home.config.read_bytes() == COMMENT + b"\nmodel: m\n"


def imported(home, tmp_path, files):
    for name, content in {"config.yaml": b"model: m\n", **files}.items():
        (path := tmp_path / ".hermes" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    try:
        report, *_ = import_all(tmp_path / ".hermes", home, owners=(), dry_run=False, replace=False)
    except GatehouseError as error:
        return str(error)
    return "\n".join(report.errors)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.yaml", "approvals: {deny: ['*účty*']}"),
        (".env", "TELEGRAM_ALLOWED_USERS=účty"),
        ("pairing/email-approved.json", json.dumps({"účty@a.example": {}}, ensure_ascii=False)),
    ],
)
def test_an_import_carries_no_guess(home, tmp_path, name, text):
    errors = imported(home, tmp_path, {name: text.encode("cp1250")})
    assert re.search(refusal(tmp_path / ".hermes" / name, 1), errors)
    assert not home.config.exists() and not home.env.exists()


def test_an_import_keeps_the_bytes_of_comments(home, tmp_path):
    files = {"config.yaml": b"model: m\n%b\nNAME: x\n" % COMMENT, ".env": COMMENT}
    assert imported(home, tmp_path, files) == ""
    assert COMMENT in home.config.read_bytes() and COMMENT in home.env.read_bytes()
    assert load(home, {}).env["NAME"] == "x"


def test_a_skill_may_be_in_a_code_page_but_not_the_credential_file_that_it_names():
    text = "---\ndescription: café\nrequired_credential_files: [{}.json]\n---\nText"
    assert manifest.parse(text.format("key").encode("cp1252"), "a").description == "café"
    with pytest.raises(manifest.SkillError, match="not in UTF-8"):
        manifest.parse(text.format("clé").encode("cp1252"), "a")
