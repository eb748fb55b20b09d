"""What `config` accepts is what a gateway starts on."""

import pytest

from core.config.source import load
from core.errors import ConfigError
from gatehouse.service import control


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("platforms: {webhook: {routes: {ci: {prompt: x}}}}", "no secret"),
        ("platforms: {webhook: {routes: {ci: {secret: s, deliver: slack}}}}", "not an enabled"),
        ("platforms: {api_server: {enabled: true}}", "API_SERVER_KEY"),
        ("approvals: {rules: [{key: k, why: w, program: a, catches: [b]}]}", "approvals.rules"),
        ("telegram: {token: '1:a', webhook_url: 'https://127.0.0.1/x'}", "WEBHOOK_SECRET"),
        ("telegram: {token: '1:a', proxy: 'ftp://127.0.0.1:9'}", "telegram.proxy"),
        ("terminal: {cwd: ~/new}", "is a file"),
        ("terminal: {cwd: ~/new/below}", "is a file"),
        ("terminal: {cwd: ~/.gatehouse/work}", "inside the gatehouse home"),
    ],
)
async def test_what_would_stop_a_start_is_not_called_valid(
    home, gatehouse, monkeypatch, tmp_path, settings, cause
):
    (tmp_path / "new").write_text(f"{settings}\n")
    monkeypatch.setenv("EDITOR", f"cp {tmp_path}/new")
    status, output = await gatehouse("config", "edit")
    assert status == 78 and cause in output and settings not in home.config.read_text()

    home.config.write_text(f"{settings}\n")
    status, output = await gatehouse("config", "check")
    assert status == 78 and cause in output
    with pytest.raises(ConfigError, match=cause):
        control.checked(home)  # Before a service is installed, started or restarted.

    status, output = await gatehouse("config", "set", "SOME_KEY", "1")
    assert status == 0 and "will not start" in output and cause in output
    (tmp_path / "new").write_text("OTHER_KEY=1\n")
    assert (await gatehouse("config", "edit", "--env"))[0] == 0


async def test_a_misspelt_time_zone_is_not_saved(home, gatehouse):
    status, output = await gatehouse("config", "set", "timezone", "Europe/Lundon")
    assert status == 78 and "not a time zone" in output and not load(home).timezone
    home.config.write_text("timezone: Europe/Lundon\n")
    assert "not a time zone" in (await gatehouse("config", "check"))[1]


async def test_a_value_may_follow_an_equals_sign_or_start_with_a_dash(home, gatehouse):
    await gatehouse("config", "set", "approvals.mode=manual")
    await gatehouse("config", "set", "SOME_KEY=a=b")
    await gatehouse("config", "set", "OTHER_KEY", "-ahb")
    config = load(home)
    assert config.approvals.mode == "manual"
    assert (config.env["SOME_KEY"], config.env["OTHER_KEY"]) == ("a=b", "-ahb")
    assert "Did you mean" in (await gatehouse("config", "set", "aprovals.mode"))[1]


@pytest.mark.parametrize(
    "key", ["gateway.http_host", "platforms.api_server.host", "platforms.telegram.webhook_host"]
)
async def test_a_host_that_nothing_could_listen_on_is_refused(gatehouse, key):
    for host in ("127.0.0..1", "127.0.0.1:8640", "http://localhost", "x" * 64):
        status, output = await gatehouse("config", "set", key, host)
        assert status == 78 and "such as 127.0.0.1" in output
    for host in ("localhost", "0.0.0.0", "::", "::1", "fe80::1%eth0", "my-box.example."):
        assert (await gatehouse("config", "set", key, host))[0] == 0


@pytest.mark.parametrize(
    "settings",
    [
        "telegram: {allow_from: ['@ana']}",
        "gateway: {allowed_users: ['@ana']}",
        "approvals: {approvers: {ana: ['telegram:@ana']}}",
    ],
)
async def test_a_name_in_place_of_an_id_is_reported_before_any_token_is_set(
    home, gatehouse, settings
):
    home.config.write_text(f"{settings}\n")
    assert "can never match" in (await gatehouse("config", "check"))[1]
    assert "can never match" in (await gatehouse("doctor", "--offline"))[1]
