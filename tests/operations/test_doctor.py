import json
import os
import sys
import time
from datetime import UTC, datetime

import pytest

from approvals.scanners import tirith
from core import advisories, audit
from core.config.source import load
from core.database import transaction
from gateway.services import doctor
from gateway.services.health import sql
from tests.harness import make_world
from tests.support import need_root


async def findings(home, **how):
    checks = await doctor.examine(home, **how)
    assert all(check.fix for check in checks if check.state != "ok")
    return {(check.name, check.state): f"{check.detail} {check.fix}" for check in checks}


@pytest.fixture
def poisoned(tmp_path, monkeypatch):
    """Only the metadata of a release: there is no code."""

    def install(version):
        folder = tmp_path / "site" / f"mistralai-{version}.dist-info"
        folder.mkdir(parents=True)
        (folder / "METADATA").write_text(f"Name: mistralai\nVersion: {version}\n")
        monkeypatch.setattr(sys, "path", [*sys.path, str(folder.parent)])

    return install


async def test_a_sound_installation_passes_and_covers_the_whole_checklist(world, gatehouse):
    status, output = await gatehouse("doctor", "--json")
    assert status == 0, output
    assert {check["name"] for check in json.loads(output)} >= {
        *("allowlists", "sandbox", "resource limits", "permissions", "pairing", "logs"),
        *("command allowlist", "workspace", "user", "updates", "telegram token", "model"),
        *("database", "audit chain", "tirith", "advisories", "gateway"),
    }


@pytest.mark.parametrize(
    ("settings", "name", "state", "words"),
    [
        ("gateway: {allow_all_users: true}", "allowlists", "failure", "anyone"),
        ("gateway: {allowed_users: ['@ana']}", "allowlists", "failure", "never match"),
        ("terminal: {sandbox: 'off'}", "sandbox", "warning", "NO SANDBOX"),
        ("gateway: {http_host: 0.0.0.0}", "network", "warning", "without TLS"),
        ("platforms: {api_server: {enabled: true}}", "settings", "failure", "API_SERVER_KEY"),
        ("terminal: {cwd: /etc}", "workspace", "warning", "terminal.cwd"),
        ("terminal: {cwd: '~'}", "workspace", "warning", "terminal.cwd"),
        ("unauthorized_dm_behavior: ignore", "pairing", "warning", "telegram"),
        ("command_allowlist: [bash, 'ls -l']", "command allowlist", "warning", "1 of 2"),
        ("approvals: {cron_mode: approve}", "approvals", "warning", "cron_mode"),
        ("approvals: {mdoe: off}", "settings", "failure", "config.yaml:1"),
        ("model: {api_key: sk-or-a1b2c3d4e5f6g7h8}", "secrets", "warning", "line 1"),
        ("security: {tirith_fail_open: false}", "tirith", "failure", "doctor --fix"),
        ("agent: {kind: acp, acp: {command: absent}}", "agent", "failure", "agent.acp.command"),
        ("agent: {kind: acp, acp: {command: sh}}", "agent", "ok", "answers the chats"),
        ("timezone: Europe/Lundon", "cron", "warning", "not a time zone"),
        ("timezone: UTC", "tirith", "warning", "doctor --fix"),
        ("timezone: UTC", "gateway", "failure", "No gateway is running"),
    ],
)
async def test_each_fault_is_named_with_its_fix(home, settings, name, state, words):
    home.config.write_text(f"{settings}\n")
    home.env.write_text("TELEGRAM_BOT_TOKEN=1:a1b2c3d4e5f6\n")
    assert words in (await findings(home, offline=True))[name, state]


def test_a_container_without_a_limit_is_reported(home):
    home.config.write_text("terminal: {backend: docker, container_memory: 0}\n")
    assert "container_memory" in doctor.upkeep.limits(load(home), None).detail


@pytest.mark.parametrize(
    ("terminal", "state", "said"),
    [
        ("{}", "ok", "three quarters of the memory, at most 2,048 processes, 10,240 MB of temp"),
        ("{max_memory_mb: 500, max_processes: 90}", "ok", "500 MB of memory, 90 processes"),
        ("{max_processes: 0}", "warning", "no limit in terminal.max_processes"),
    ],
)
def test_the_limits_on_local_commands_are_reported(home, terminal, state, said):
    home.config.write_text(f"terminal: {terminal}\n")
    check = doctor.upkeep.limits(load(home), None)
    assert check.state == state and said in check.detail


async def test_platforms_and_the_model_are_tried_for_real(home):
    async with make_world(home, "telegram", "discord", "slack") as world:
        world.chat.privacy_mode = True
        world.chats["slack"].revoke_token()
        world.configure(model={"base_url": world.model.url + "/nowhere"})
        found = await findings(home)
    assert "/setprivacy" in found["telegram privacy mode", "warning"]
    assert {("discord intents", "ok"), ("slack token", "failure"), ("model", "failure")} <= {*found}
    assert not any(chat.token in str(found) for chat in world.chats.values())


async def test_a_crash_loop_fails_even_while_the_gateway_is_up(home, world):
    with transaction(home) as db:
        for _ in range(3):
            sql.note_start(db, time.time())
    assert "crashed 3" in (await findings(home, offline=True))["gateway", "failure"]


async def test_an_altered_log_and_a_damaged_database_fail(home):
    with transaction(home) as db:
        audit.record(db, "pairing", now=1, outcome="failed")
        db.execute("UPDATE audit SET outcome = 'approved'")
    assert "entry 1" in (await findings(home, offline=True))["audit chain", "failure"]
    home.database.write_bytes(b"not a database" * 100)
    assert "damaged" in (await findings(home, offline=True))["database", "failure"]


def test_recent_unauthorized_attempts_are_counted(home):
    def line(at, **more):
        return json.dumps({"time": at, "event": "unauthorized", **more}) + "\n"

    now = datetime.now(UTC).isoformat()
    home.logs.mkdir()
    lines = line("2001-01-01", person="telegram:8") + line(now, person="telegram:9") * 2
    (home.logs / "gateway.log").write_text(
        lines + line(now, more_in_the_last_minute=5) + line(now)[:-3]
    )
    with transaction(home) as db:
        assert doctor.upkeep.logs(home, db, load(home)).detail.startswith("7 unauthorized")
        home.env.write_text("TELEGRAM_ALLOWED_USERS=9\nTELEGRAM_BOT_TOKEN=1:a\n")
        assert doctor.upkeep.logs(home, db, load(home)).detail.startswith("5 unauthorized")


async def test_fix_closes_files_and_installs_tirith_but_changes_no_setting(
    home, gatehouse, monkeypatch
):
    async def install(home):
        program = home.path / "bin/tirith"
        program.parent.mkdir()
        program.touch(0o700)
        return program

    monkeypatch.setattr(tirith, "install", install)
    home.config.write_text(settings := "gateway: {allow_all_users: true}\n")
    home.env.touch()
    home.env.chmod(0o644)
    assert "FAIL  permissions" in (await gatehouse("doctor", "--offline"))[1]
    _, output = await gatehouse("doctor", "--offline", "--fix")
    assert "ok    permissions" in output and "ok    tirith: scanning" in output
    assert home.env.stat().st_mode & 0o777 == 0o600 and home.config.read_text() == settings


async def test_fix_gives_roots_files_back_and_follows_no_link(home, gatehouse, tmp_path):
    need_root()
    home.config.write_text("security: {tirith_enabled: false}\n")
    home.config.chmod(0o600)
    (tmp_path / "other").touch(0o644)
    home.env.symlink_to(tmp_path / "other")
    os.chown(home.path, 10000, 10000)
    assert "it is a link" in (await gatehouse("doctor", "--offline", "--fix"))[1]
    assert home.config.stat().st_uid == 10000
    assert (home.env.stat().st_uid, home.env.stat().st_mode & 0o777) == (0, 0o644)


async def test_an_advisory_shows_until_it_is_acknowledged(home, gatehouse, poisoned):
    poisoned("2.4.6")
    assert "mistralai 2.4.6" in advisories.banner(home)
    assert "--ack shai-hulud" in (await findings(home, offline=True))["advisories", "failure"]
    assert (await gatehouse("doctor", "--ack", "shai"))[0] == 1
    assert (await gatehouse("doctor", "--ack", "shai-hulud-2026-05"))[0] == 0
    assert advisories.banner(home) == ""
    assert ("advisories", "ok") in await findings(home, offline=True)


def test_a_neighbouring_release_raises_no_advisory(home, poisoned):
    poisoned("2.4.60")
    assert advisories.banner(home) == ""


async def test_only_an_owner_hears_of_an_advisory_and_only_once(home, poisoned):
    poisoned("2.4.6")
    async with make_world(home, "telegram") as world:
        await world.start()
        await world.chat.say(world.owner, "/whoami", chat=world.chat.group)
        for person in (world.user, world.owner):
            await world.chat.say(person, "/whoami")
            await world.chat.sees(person, "Role")
        await world.chat.sees(world.chat.group, "Role")
        await world.idle()
    assert [m.chat for m in world.chat.messages if "mistralai" in m.text] == [world.owner]


async def test_a_workspace_that_is_a_file_fails(home, tmp_path):
    (tmp_path / "notes").touch()
    home.config.write_text("terminal: {cwd: ~/notes}\n")
    assert "is a file" in (await findings(home, offline=True))["workspace", "failure"]
