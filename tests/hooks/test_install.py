"""`gatehouse hook install` and `uninstall`, on settings as people save them."""

import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from core.database import reading
from gatehouse.commands.hook import command
from gatehouse.hooks import examining, json_edits
from gatehouse.hooks.programs import PROGRAMS
from gateway.services.approval_api import tokens
from tests.support import cli

THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint // all"}]}
COMMENTED = """\
// My settings
{
\t"theme": "café /* dark */", /* "hooks": {} */
\t"hooks": {
\t\t"BeforeTool": [
\t\t\t{"hooks": []} // mine, with a "quote
\t\t]
\t} // the end }
}
"""


def hook(*words):
    result = CliRunner().invoke(command, words)
    return result.output if result.exit_code == 0 else f"failed: {result.exception}"


def saved(name, data):
    path = Path(PROGRAMS[name].settings()[0])
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return path


def handlers(name):
    values = json_edits.parse(Path(PROGRAMS[name].settings()[0]).read_text())
    return [each for group in values["hooks"][PROGRAMS[name].event] for each in group["hooks"]]


@pytest.mark.parametrize(
    ("name", "variable", "file", "timeout", "advice"),
    [
        ("claude", "CLAUDE_CONFIG_DIR", "settings.json", 945, "Restart"),
        ("codex", "CODEX_HOME", "hooks.json", 945, "trust the hook"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json", 945_000, "trust the folder"),
    ],
)
def test_install_makes_a_token_and_a_hook_that_outwaits_a_card(
    home, tmp_path, monkeypatch, name, variable, file, timeout, advice
):
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    hook("install", name)
    secret = (home.path / f"tokens/hook-{name}").read_text()
    home.config.write_text("approvals: {timeout: 900}")
    said = hook("install", name)
    assert f"is now in {tmp_path / 'moved' / file}" in said and advice in said
    assert "was already in" in hook("install", name)
    [handler] = handlers(name)
    assert f"--home {home.path} --timeout 930 || " in handler["command"]
    assert handler["timeout"] == timeout and secret not in handler["command"]
    assert handler.get("onFailure") == (None if name == "gemini" else "block")
    with reading(home) as db:
        assert tokens.find(db, secret)
    assert "Removed" in hook("uninstall", name) and "has no" in hook("uninstall", name)
    assert json.loads((tmp_path / "moved" / file).read_text()) == {}
    with reading(home) as db:
        assert tokens.listing(db) == []


def test_the_hook_names_the_profile_that_installed_it(home):
    home.named("work").create()
    hook("install", "claude")
    assert cli(home, "--profile", "work", "hook", "install", "claude").returncode == 0
    [handler] = handlers("claude")
    assert f"--home {home.path}/profiles/work " in handler["command"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("gemini", COMMENTED),
        ("gemini", COMMENTED.replace("\n", "\r\n")),
        ("gemini", '{"hooks": {"BeforeTool": [ // none yet\n]}}'),
        ("claude", '{"cost":1.50,"name":"\\u00e9"}'),
        ("claude", json.dumps({"hooks": {"Stop": [THEIRS]}, "z": 1}, indent=4)),
        ("codex", json.dumps({"hooks": {"PreToolUse": [THEIRS, THEIRS]}}, indent=2) + "\n"),
    ],
)
def test_uninstall_gives_back_the_same_bytes(name, text):
    path = saved(name, text.encode())
    hook("install", name)
    assert "gatehouse hook" in handlers(name)[-1]["command"]
    hook("uninstall", name)
    assert path.read_bytes() == text.encode()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_any_encoding_gives_the_same_file_in_utf_8(encoding):
    path = saved("gemini", COMMENTED.encode())
    hook("install", "gemini")
    expected = path.read_bytes()
    saved("gemini", COMMENTED.encode(encoding))
    hook("install", "gemini")
    assert path.read_bytes() == expected


def test_a_code_page_is_kept_in_a_comment_and_refused_in_a_value():
    text = '// účty\n{"theme": "dark"}\n'
    path = saved("gemini", text.encode("cp1250"))
    hook("install", "gemini")
    assert path.read_bytes().startswith("// účty\n".encode("cp1250"))
    saved("gemini", before := text.replace("dark", "účty").encode("cp1250"))
    assert "line 2 is not UTF-8" in hook("install", "gemini")
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "text", ["", " \n", "// later", '{"hooks": null}', '{"hooks": {"BeforeTool": null}}']
)
def test_a_blank_file_or_section_is_filled(text):
    saved("gemini", text.encode())
    hook("install", "gemini")
    assert len(handlers("gemini")) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"a": 1\n"b": 2}', "line 3"),
        ('{"a": NaN}', "NaN"),
        ("{} // note", "comments"),
        ("{} /* open", "line 1"),
        ("[]", "one JSON object"),
        ('{"hooks": []}', "`hooks` must be an object"),
        ('{"hooks": {"PreToolUse": {}}}', "must be a list"),
        ("[" * 5000, "recursion"),
    ],
)
def test_a_file_that_cannot_be_parsed_is_left_alone(home, text, cause):
    path = saved("claude", text.encode())
    for verb in ("install", "uninstall"):
        said = hook(verb, "claude")
        assert said.startswith(f"failed: {path}") and cause in said
    assert path.read_text() == text and not (home.path / "tokens").exists()


def test_a_link_its_mode_and_a_neighbouring_handler_are_kept(tmp_path):
    shared = {"hooks": [{"command": "gatehouse hook claude"}, *THEIRS["hooks"]]}
    real = tmp_path / "dotfile"
    real.write_text(json.dumps({"hooks": {"PreToolUse": [shared]}, "disableAllHooks": True}))
    real.chmod(0o644)
    link = saved("claude", b"")
    link.unlink()
    link.symlink_to(real)
    assert "Remove `disableAllHooks`" in hook("install", "claude")
    assert len(handlers("claude")) == 2
    hook("uninstall", "claude")
    assert handlers("claude") == THEIRS["hooks"]
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o644


TEXTS = st.text('a/*"\\,]}\n', max_size=4)
VALUES = st.recursive(
    st.none() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)


@given(st.dictionaries(TEXTS, VALUES, max_size=3), TEXTS, VALUES, st.data())
def test_an_edit_changes_one_value_and_keeps_every_comment(values, key, value, data):
    def gap():
        return data.draw(st.sampled_from(["", " ", "\n  ", '/* # ," */', "// # }\n"]))

    members = (f"{gap()}{json.dumps(k)}: {json.dumps(v)}{gap()}" for k, v in values.items())
    text = f"{gap()}{{{','.join(members)}{gap()}}}{gap()}"
    changed = json_edits.put(text, [key], value)
    assert json_edits.parse(changed) == values | {key: value}
    assert changed.count("#") == text.count("#")
    for gone in values:
        changed = json_edits.remove(text, [gone])
        assert json_edits.parse(changed) == {k: v for k, v in values.items() if k != gone}
        assert changed.count("#") == text.count("#")


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda home, file: None, "installed"),
        (lambda home, file: file.write_text("{}"), "no longer has it"),
        (lambda home, file: file.write_text("{"), "Correct that"),
        (lambda home, file: edit(file, '"hooks"', '"disableAllHooks": true, "hooks"'), "switches"),
        (lambda home, file: edit(file, sys.executable, "/absent/python"), "which is gone"),
        (lambda home, file: cli(home, "token", "revoke", "hook-claude"), "token is revoked"),
        (lambda home, file: home.config.write_text("approvals: {timeout: 900}"), "gives up"),
    ],
)
def test_doctor_notices_a_hook_that_has_stopped_working(home, harm, words):
    assert not list(examining.examine(home))
    hook("install", "claude")
    harm(home, Path(PROGRAMS["claude"].settings()[0]))
    [check] = examining.examine(home)
    assert words in check.detail and (check.state == "ok") == (words == "installed")


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new, 1))


@pytest.mark.parametrize("text", ["[features]\nhooks = false", "features.codex_hooks = false"])
def test_codex_hooks_that_are_switched_off_are_noticed(home, text):
    config = saved("codex", b"").with_name("config.toml")
    config.write_text(text)
    assert f"hooks = false` in {config}" in hook("install", "codex")
    assert [check.state for check in examining.examine(home)] == ["warning"]
    config.write_text(text.replace("false", "true"))
    assert [check.state for check in examining.examine(home)] == ["ok"]


def test_a_token_goes_only_with_the_last_copy_of_its_hook(home, tmp_path, monkeypatch):
    for verb, folder, left in (
        ("install", "a", 1),
        ("install", "b", 1),
        ("uninstall", "b", 1),
        ("uninstall", "a", 0),
    ):
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / folder))
        hook(verb, "claude")
        assert [check.state for check in examining.examine(home)] == ["ok"] * left
        with reading(home) as db:
            assert len(tokens.listing(db)) == left
