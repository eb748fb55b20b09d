import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from core.config import editing, manual
from core.config.source import ConfigSource, load, variable
from core.errors import ConfigError
from core.home import Home
from tests.support import ROOT, cli

REUSING_HOME = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
HOSTILE = st.text("a1 '\"\\#:-*&!${}[],\n\r\t~é\x85\u2028\x1b", min_size=1)
DENY = "approvals:\n  deny:\n    - 'a*'\n    - 'b*'\n"


def loaded(home, config="", env="", **environ):
    home.config.write_text(config)
    home.env.write_text(env)
    return load(home, environ)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "utf-32-le"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_files_read_the_same_however_they_were_saved(home, encoding, end):
    home.config.write_bytes(f"model: café{end}approvals:{end}  mode: off{end}".encode(encoding))
    home.env.write_bytes(f'export TELEGRAM_ALLOWED_USERS = "1, 2,"{end}'.encode(encoding))
    config = load(home, {})
    assert (config.model.default, config.approvals.mode) == ("café", "off")
    assert config.platforms.telegram.allow_from == ("1", "2")


def test_ids_keep_their_digits(home):
    config = loaded(home, "slack: {allow_from: [007, +1555, 1e3, 1.10]}")
    assert config.platforms.slack.allow_from == ("007", "+1555", "1e3", "1.10")


def test_the_strongest_source_wins_and_is_named(home):
    text = "telegram: {token: c}\nplatforms: {telegram: {token: b, extra: {proxy: p}}}\n"
    text += "gateway: {platforms: {telegram: {token: a, proxy: q}}}\nallow_all_users: true\n"
    config = loaded(home, text)
    assert (config.platforms.telegram.token, config.platforms.telegram.proxy) == ("c", "p")
    assert any("allow_all_users is on, from config.yaml:4" in w for w in config.warnings)
    config = loaded(
        home, text, "\nTELEGRAM_BOT_TOKEN=e", TELEGRAM_BOT_TOKEN="d", GATEWAY_ALLOW_ALL_USERS="no"
    )
    assert config.platforms.telegram.token == "e"
    assert config.sources["platforms.telegram.token"] == ".env:2 (TELEGRAM_BOT_TOKEN)"
    assert not config.gateway.allow_all_users


def test_hermes_variables_apply_where_ours_are_unset(home):
    assert loaded(home, HERMES_YOLO_MODE="1").approvals.yolo
    assert not loaded(home, HERMES_YOLO_MODE="1", GATEHOUSE_YOLO_MODE="0").approvals.yolo
    assert not loaded(home, "", "HERMES_DISABLE_LAZY_INSTALLS=1").security.allow_lazy_installs
    assert variable(loaded(home, HERMES_TUI_NO_CONFIRM="1"), "TUI_NO_CONFIRM") == "1"


@pytest.mark.parametrize(
    ("written", "meant"), [("queue", "queue"), ("steer", "steer"), ("interrupt", "steer")]
)
def test_hermess_way_with_a_message_during_a_turn_is_kept(home, written, meant):
    for texts in (
        (f"display: {{busy_input_mode: {written}}}", ""),
        ("", f"HERMES_GATEWAY_BUSY_INPUT_MODE={written}"),
    ):
        config = loaded(home, *texts)
        assert config.gateway.busy_input == meant and not config.warnings
    assert loaded(home, *texts, GATEWAY_BUSY_INPUT="queue").gateway.busy_input == "queue"


def test_variables_expand_except_in_shell_text(home):
    text = "model: ${M}\ncommand_allowlist: ['ls ${M}']\napprovals: {deny: ['x ${M}']}"
    config = loaded(home, text, "M=m")
    assert config.model.default == "m"
    assert config.command_allowlist + config.approvals.deny == ("ls ${M}", "x ${M}")


@pytest.mark.parametrize(("written", "mode"), [("off", "deny"), ("'off'", "approve")])
def test_cron_mode_off_means_what_it_does_in_hermes(home, written, mode):
    assert loaded(home, f"approvals:\n  cron_mode: {written}").approvals.cron_mode == mode


@pytest.mark.parametrize(
    ("config", "env", "message"),
    [
        ("aprovals: {mode: manual}", "", "config.yaml:1.*mean `approvals`"),
        ("approvals:\n  mod: manual", "", "config.yaml:2.*mean `mode`"),
        ("approvals:\nmode: manual", "", "config.yaml:2"),
        ("approvals: {mode: manul}", "", "mean `manual`"),
        ("approvals: {deny: 'rm *'}", "", "must be a list"),
        ("approvals:\n  deny:\n    - *curl", "", "config.yaml:3.*quotes"),
        ("approvals: {timeout: -1}", "", "a number of seconds over 0"),
        ("approvals:\n\tmode: manual", "", "config.yaml:2.*tabs"),
        ("approvals: {}\napprovals: {}", "", "set twice"),
        ("telegram: {extra: {alow_from: [1]}}", "", "mean `allow_from`"),
        ("model:\n  default:\xa0m", "", "no-break space"),
        ("model: ${NOPE}", "", "NOPE} is not set"),
        ("a: " + "[" * 9999, "", "nest(ed|ing)"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "",
            "aliases",
        ),
        ("#" * 2**21, "", "limit"),
        ("", "TELEGRAM_ALLOWED_USER=1", ".env:1.*mean TELEGRAM_ALLOWED_USERS"),
        ("", "TELEGRM_ALLOWED_USERS=1", "mean TELEGRAM_ALLOWED_USERS"),
        ("", "GATEWAY_ALLOW_ALL_USERS=maybe", "true or false"),
        ("", "A=1\n\nB='open", ".env:3"),
    ],
    ids=lambda text: text[:25],
)
def test_a_fault_names_its_place_and_fix(home, config, env, message):
    with pytest.raises(ConfigError, match=message):
        loaded(home, config, env)


@pytest.mark.parametrize(
    ("written", "entries"), [("'[\"ls\"]'", ("ls",)), ("ls", ()), ("{a: b}", ()), ("[a, [b]]", ())]
)
def test_an_odd_allowlist_only_warns(home, written, entries):
    config = loaded(home, f"command_allowlist: {written}")
    assert config.command_allowlist == entries
    assert "config edit" in config.warnings[0]


def test_features_that_we_lack_are_listed_once(home):
    config = loaded(home, "tts: {a: 1}\ndiscord: {approval_mentions: true}", "SMS_ALLOWED_USERS=1")
    assert [w.split(": ")[1] for w in config.warnings] == ["discord.approval_mentions, tts."]


@pytest.mark.parametrize(
    "broken", ["approvals: [", "", None, "approvals:\n  deny:\n    - 'a*'\n    -"]
)
def test_a_bad_edit_keeps_the_last_good_policy(home, broken):
    loaded(home, DENY)
    source = ConfigSource(home, {})
    home.config.unlink() if broken is None else home.config.write_text(broken)
    assert source.current.approvals.deny == ("a*", "b*")
    assert "config.yaml" in source.problem
    home.config.write_text(DENY.replace("b*", "c*"))
    assert (source.current.approvals.deny, source.problem) == (("a*", "c*"), "")


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        (DENY, "# none"),
        ("approvals: {mode: manual}", "# none"),
        ("approvals: {quorum: 2}", "approvals: {quorum: 1}"),
        ("terminal: {sandbox: required}", "# none"),
        ("security: {write_safe_root: /a}", "# none"),
        ("slack: {allowed_channels: [a]}", "# none"),
        ("# none", "slack: {allow_from: [a]}"),
        ("# none", "command_allowlist: [ls]"),
    ],
)
def test_only_the_looser_direction_is_called_loosening(home, strict, loose):
    loaded(home, strict)
    source, seen = ConfigSource(home, {}), []
    source.on_change(seen.append)
    for text in (loose, strict):
        home.config.write_text(text)
        assert not source.problem
    assert [(len(c.lines), len(c.loosened)) for c in seen] == [(1, 1), (1, 0)]


def test_edits_keep_comments_and_other_values_as_written(home):
    text = "# top\ncommand_allowlist:\n  - ls  # why\n\n# ids\nslack:\n  allow_from: [+15, 007]\n"
    loaded(home, text)
    editing.add_to_list(home, "command_allowlist", "a b")
    assert home.config.read_text() == text.replace("why\n", "why\n  - 'a b'\n")
    editing.remove_from_list(home, "command_allowlist", "a b")
    with pytest.raises(ConfigError, match="Nothing was saved"):
        editing.set_value(home, "approvals.mode", "nope")
    assert home.config.read_text() == text
    editing.remove_from_list(home, "command_allowlist", "ls")
    assert load(home).command_allowlist == ()
    assert "# ids\n" in home.config.read_text()


@REUSING_HOME
@given(HOSTILE)
@example("${a} $${a} ${\n\\")
def test_any_text_survives_an_edit(home, text):
    loaded(home)
    editing.add_to_list(home, "command_allowlist", text)
    editing.add_to_list(home, "command_allowlist", "next")
    editing.set_env(home, "X", text)
    editing.set_env(home, "Y", text)
    config = load(home)
    assert (config.command_allowlist, config.env["X"]) == ((text, "next"), text)


def test_writers_at_once_lose_nothing(home):
    items = set("abcdefgh")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda item: editing.add_to_list(home, "approvals.deny", item), items))
    assert set(load(home).approvals.deny) == items


@pytest.mark.slow
def test_the_command_sets_shows_edits_and_checks(home):
    home.config.write_text("")
    cli(home, "config", "set", "TELEGRAM_BOT_TOKEN", "1:plain-secret")
    cli(home, "config", "set", "telegram.allow_from", "1, 2")
    assert json.loads(cli(home, "config", "show", "--json").stdout) == {
        "platforms.telegram.token": {
            "value": "[REDACTED]",
            "source": ".env:1 (TELEGRAM_BOT_TOKEN)",
        },
        "platforms.telegram.allow_from": {"value": ["1", "2"], "source": "config.yaml:3"},
    }
    assert home.env.stat().st_mode & 0o777 == 0o600
    refused = cli(home, "config", "edit", EDITOR="sed -i s/allow_from/alow_from/")
    assert (refused.returncode, "kept in" in refused.stderr) == (78, True)
    cli(home, "config", "edit", EDITOR="sed -i s/2/3/")
    assert cli(home, "config", "get", "telegram.allow_from").stdout == '["1", "3"]\n'
    home.config.write_text("a: [")
    assert cli(home, "config", "check").returncode == 78


def test_the_manual_lists_every_key():
    page = (ROOT / "docs/configuration.md").read_text()
    assert page == manual.updated(page), "run `python -m core.config.manual`"


def test_an_empty_home_variable_is_not_read_as_the_root_folder(monkeypatch):
    monkeypatch.setenv("HOME", "")
    with pytest.raises(ConfigError, match="HOME is empty"):
        Home.find({})
