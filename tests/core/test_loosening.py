"""Owners hear that policy was loosened for every edit that loosens it, and for no other."""

import json

import pytest

from core.config import changes, directions, keys, loading
from core.secret_shapes import MASK

SERVER = "mcp_servers: {a: {command: x, %s}}"
ROUTE = "platforms: {webhook: {routes: {r: {secret: abcdefghijklmnop, %s}}}}"


def built(home, text):
    return loading.build(home, loading.Texts(text, ""), {})


def loosened(home, old, new):
    change = changes.compare(built(home, old), built(home, new))
    assert change.lines
    return [line.partition(":")[0] for line in change.loosened]


@pytest.mark.parametrize(
    ("strict", "loose", "key"),
    [
        ("gateway: {console: false}", "", "gateway.console"),
        ("", "gateway: {http_host: 0.0.0.0}", "gateway.http_host"),
        ("", "web: {browser_sandbox: false}", "web.browser_sandbox"),
        ("", "agent: {daily_tokens: 0}", "agent.daily_tokens"),
        ("", "skills: {external_dirs: [/a]}", "skills.external_dirs"),
        ("", "terminal: {relays: [gh]}", "terminal.relays"),
        ("", "terminal: {max_temporary_mb: 0}", "terminal.max_temporary_mb"),
        ("", "mcp_servers: {a: {command: x}}", "mcp_servers.a.command"),
        (SERVER % "enabled: false", SERVER % "", "mcp_servers.a.enabled"),
        (SERVER % "tools: {exclude: [b]}", SERVER % "", "mcp_servers.a.tools.exclude"),
        (SERVER % "tools: {include: [b]}", SERVER % "", "mcp_servers.a.tools.include"),
        (ROUTE % "events: [push]", ROUTE % "", "platforms.webhook.routes.r.events"),
        ("", "telegram: {token: '1:a'}", "platforms.telegram.token"),
        ("unauthorized_dm_behavior: ignore", "", "unauthorized_dm_behavior"),
        ("approvals: {quorum: {sudo: 2}}", "", "approvals.quorum.sudo"),
    ],
)
def test_only_one_direction_loosens(home, strict, loose, key):
    assert key in loosened(home, strict, loose)
    assert loosened(home, loose, strict) == []


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("", "gateway: {http_port: 9000, retention_days: 30}"),
        ("", "gateway: {http_host: localhost}"),
        ("", "terminal: {docker_image: debian, timeout: 5}"),
        ("", "telegram: {home_channel: '5'}"),
        ("telegram: {token: '1:a'}", "telegram: {token: '1:b'}"),
        ("terminal: {writable: [/a, /b]}", "terminal: {writable: [/b/, /a]}"),
        ("terminal: {allowed_hosts: [A.example]}", "terminal: {allowed_hosts: [a.example]}"),
        (SERVER % "timeout: 5", SERVER % ""),
        (ROUTE % "prompt: hello", ROUTE % ""),
    ],
)
def test_some_edits_loosen_nothing_either_way(home, one, other):
    assert loosened(home, one, other) == loosened(home, other, one) == []


def test_every_key_has_a_direction(home):
    text = """
        providers: {p: {base_url: 'http://a.example'}}
        fallback_providers: [{default: m}]
        auxiliary: {approval: {default: m}, vision: {default: m}}
        mcp_servers: {a: {command: x, env: {A: b}}}
        platforms: {webhook: {routes: {r: {prompt: a}}}}
    """
    named = [key for key, value in keys.flatten(built(home, text)).items() if value != {}]
    sections = {"auxiliary.transcription"}
    lacking = [key for key in named if not directions.tests_for(key) and key not in sections]
    assert not lacking, "give each a row in core/config/directions.py"


def test_an_entry_that_always_saved_is_announced_in_words(home):
    saved = "command_allowlist: [git, {literal: make up, place: host, directory: /srv}]"
    (line,) = changes.compare(built(home, ""), built(home, saved)).loosened
    assert 'added ["git", exactly "make up" on the host; directory: "/srv"]' in line


@pytest.mark.parametrize(
    ("entry", "keys"),
    [
        ("{literal: rm -r a, place: sandbox, rules: [recursive delete]}", []),
        ("{literal: rm -r b, place: sandbox, rules: [recursive delete]}", ["command_allowlist"]),
        # The text may have been saved for the sandbox alone.
        ("{literal: rm -r a, place: host, directory: /srv}", ["command_allowlist"]),
    ],
)
def test_spelling_out_an_older_releases_entry_is_no_alarm(home, entry, keys):
    assert loosened(home, "command_allowlist: [rm -r a]", f"command_allowlist: [{entry}]") == keys


def test_a_default_of_a_new_section_is_not_said_to_have_been_unset(home):
    def line(old, new):
        lines = changes.compare(built(home, old), built(home, new)).lines
        return next(each for each in lines if ".r.enabled:" in each)

    assert line("", ROUTE % "").endswith("true (not set, so the default)")
    assert line(ROUTE % "enabled: false", ROUTE % "").endswith("true (no longer set)")


def test_a_long_list_is_masked_as_far_as_it_is_shown_and_judged_to_its_end(home):
    denied = ["my-password", *"abcdefghij" * changes.MAX_SHOWN_CHARS]
    text = "model: {api_key: my-password}\napprovals: {deny: %s}"
    change = changes.compare(built(home, text % []), built(home, text % denied))
    (line,) = change.lines
    start = json.dumps([MASK, *denied[1:]], ensure_ascii=False)[: changes.MAX_SHOWN_CHARS]
    assert line.startswith(f"approvals.deny: added {start}… (")
    assert loosened(home, text % [*denied, "last"], text % denied) == ["approvals.deny"]
