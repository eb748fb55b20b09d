import json
import subprocess
from pathlib import Path

import pytest
import yaml

from approvals.classifier.report import Part
from approvals.standing.allowlist import Allowlist
from core.config.editing import create_home, set_value
from core.config.source import load
from core.database import reading, transaction
from core.errors import GatehouseError
from core.people import Person, Role
from core.redaction import mask
from gatehouse.hermes import import_all
from gateway.access import authorization
from gateway.access.strangers import behavior_on
from gateway.services.cron import jobs
from gateway.services.doctor import examine
from gateway.services.webhooks import routes as webhooks
from pairing import codes
from tests.harness import make_world
from tests.support import clean_env, cli, program

JOB = {"id": "a1", "prompt": "Hello", "schedule": {"kind": "cron", "expr": "0 9 * * *"}}


def snapshot(folder):
    return {p: (p.is_file() and p.read_bytes(), p.lstat().st_mtime_ns) for p in folder.rglob("*")}


@pytest.fixture
def old(tmp_path):
    return tmp_path / ".hermes"


def write(old, files):
    for name, content in files.items():
        (old / name).parent.mkdir(parents=True, exist_ok=True)
        (old / name).write_text(content if isinstance(content, str) else json.dumps(content))


def bring(old, home, files=(), **options):
    write(old, dict(files))
    before = snapshot(old)
    options = {"owners": (), "dry_run": False, "replace": False, **options}
    report, *_ = import_all(old, home, **options)
    assert snapshot(old) == before
    return report


def role(home, user):
    with reading(home) as db:
        return authorization.authorize(db, load(home), Person("telegram", user)).role


def jobs_of(home):
    with reading(home) as db:
        return {job.name: job for job in jobs.every(db)}


@pytest.mark.slow
async def test_a_home_that_the_real_hermes_wrote_moves_in_and_works(home, old):
    script = Path(__file__).with_name("hermes_home.py")
    env = {name: clean_env(home)[name] for name in ("PATH", "HOME", "LANG")}
    subprocess.run([program("hermes-python"), "-I", script], env=env, cwd=old.parent, check=True)
    before = snapshot(old)
    assert cli(home, "import", "hermes", "--dry-run").returncode == 0
    assert not snapshot(home.path)

    result = cli(home, "import", "hermes")
    assert result.returncode == 0, result.stdout
    assert snapshot(old) == before and "not a real" not in result.stdout
    for each in (home, home.named("work")):
        config = load(each)
        assert config.platforms.telegram.token == "123456:not a real #token"
        assert (config.model.default, config.approvals.mode) == ("some/model", "manual")
        assert sorted(config.command_allowlist) == ["make test", "recursive delete"]
        assert config.terminal.cwd == ""
        assert each.env.stat().st_mode & 0o777 == 0o600
        assert "Say hello" in (each.skills / "social/greet/SKILL.md").read_text()
        assert (each.path / "SOUL.md").read_bytes() == (old / "SOUL.md").read_bytes()
    assert (role(home, "1001"), role(home, "1009")) == (Role.USER, None)
    assert role(home.named("work"), "1001") is None
    morning, once, disk = map(jobs_of(home).get, ("morning", "once", "disk"))
    assert (morning.schedule.expression, morning.creator.key) == ("0 9 * * 1-5", "telegram:1001")
    assert (once.state, once.deliver) == ("scheduled", "telegram:1001")
    assert (disk.state, disk.schedule.seconds, disk.runs_left) == ("paused", 5400, 5)
    again = json.loads(cli(home, "import", "hermes", "--json").stdout)
    assert [each["carried"] for each in again] == [[], []]

    imported = yaml.safe_load(home.config.read_text())
    async with make_world(home, "telegram") as world:
        home.env.unlink()
        telegram = world.chat.settings()
        world.config = imported
        world.configure(model=world.model.settings(), telegram=telegram, gateway={"http_port": 0})
        await world.start()
        await world.chat.say("1001", "still here")
        await world.chat.sees("1001", "echo: still here")


@pytest.mark.parametrize("listed", ["1,2", "2"])
def test_being_paired_in_hermes_makes_nobody_an_owner(home, old, listed):
    files = {
        ".env": f"TELEGRAM_BOT_TOKEN=1:x\nexport TELEGRAM_ALLOWED_USERS={listed}\n",
        "pairing/telegram-approved.json": {"2": {"user_name": "Two", "approved_at": 5.0}},
        "platforms/pairing/telegram-approved.json": {"3": {}, "777000": {}},
        "pairing/matrix-approved.json": {"@a:b": {}},
    }
    report = bring(old, home, files)
    first = Role.OWNER if "1" in listed else None
    assert [role(home, user) for user in "123"] == [first, Role.USER, Role.USER]
    assert len([line for line in report.left if "Paired user" in line]) == 2
    with transaction(home) as db:
        offer = codes.request(db, Person("telegram", "4"), 1)
        assert not codes.approve(db, "telegram", offer.code, by="", now=1, may_own=True).owner

    bring(old, home, owners=["telegram:3"])
    bring(old, home)
    assert role(home, "3") is Role.OWNER


def test_an_emptied_allowlist_silences_its_own_platform_and_says_so(home, old):
    files = {".env": "TELEGRAM_ALLOWED_USERS=2\n", "pairing/telegram-approved.json": {"2": {}}}
    report, config = bring(old, home, files), load(home)
    assert [behavior_on(config, name) for name in ("telegram", "discord")] == ["ignore", "pair"]
    assert any("telegram.unauthorized_dm_behavior" in line for line in report.review)


def test_importing_again_brings_what_is_new_and_undoes_nothing(home, old):
    files = {
        "config.yaml": "# Mine.\ntimezone: UTC\n",
        "pairing/telegram-approved.json": {"2": {}},
        "cron/jobs.json": [JOB],
        **{f"skills/{name}/SKILL.md": "first" for name in ("edited", "deleted", "untouched")},
    }
    bring(old, home, files)
    assert home.config.read_text() == files["config.yaml"]
    with transaction(home) as db:
        codes.revoke(db, "telegram", "2", by="", now=1)
        jobs.delete(db, "a1")
    set_value(home, "approvals.mode", "manual")
    (home.skills / "edited/SKILL.md").write_text("mine")
    (home.skills / "deleted/SKILL.md").unlink()

    files = {name: "second" for name in files if "SKILL" in name}
    files |= {"pairing/telegram-approved.json": {"2": {}, "3": {}}, ".env": "A=1\n"}
    before = snapshot(home.skills)
    planned = bring(old, home, files, dry_run=True)
    assert snapshot(home.skills) == before and role(home, "3") is None
    assert bring(old, home) == planned
    assert (role(home, "2"), role(home, "3"), jobs_of(home)) == (None, Role.USER, {})
    assert load(home).approvals.mode == "manual"
    assert [p.read_text() for p in sorted(home.skills.glob("*/SKILL.md"))] == ["mine", "second"]
    assert len(planned.left) == 3


def test_settings_made_here_are_replaced_only_on_request_and_after_a_backup(home, old):
    create_home(home)
    assert not bring(old, home, {".env": "A=1\n"}, dry_run=True).errors
    set_value(home, "timezone", "UTC")
    report = bring(old, home, {"pairing/telegram-approved.json": {"2": {}}})
    assert "--replace" in report.errors[0] and role(home, "2") is None
    assert not bring(old, home, replace=True).errors
    assert load(home).timezone == "" and any(home.backups.iterdir())


def test_the_allowlist_covers_no_more_than_it_did_in_hermes(home, old):
    entries = ["rm", "find", "recursive delete", "make *", "execute_code"]
    report = bring(old, home, {"config.yaml": yaml.safe_dump({"command_allowlist": entries})})
    allowlist = Allowlist(load(home).command_allowlist)

    def covered(text):
        return bool(allowlist.part(Part(text=text, forms=(tuple(text.split()),), plain=True)))

    assert covered("rm") and covered("make all")
    assert not covered("rm notes") and not covered("find . -fprint notes")
    assert "find -delete; recursive delete; execute_code" in " ".join(report.review)


@pytest.mark.parametrize(
    ("files", "cwd"),
    [
        ({"config.yaml": "terminal:\n  cwd: ~/.hermes/work\n"}, ""),
        ({"config.yaml": "terminal: {cwd: ~/code}", ".env": "TERMINAL_CWD=~/.hermes"}, "~/code"),
        ({"config.yaml": "terminal:\n  cwd: ~/.hermes-work\n"}, "~/.hermes-work"),
    ],
)
def test_a_workspace_inside_the_old_home_is_left_behind(home, old, files, cwd):
    bring(old, home, files)
    assert load(home).terminal.cwd == cwd


def test_each_job_arrives_as_it_was_or_paused_or_is_listed(home, old):
    past = {"kind": "once", "run_at": "2020-01-01T09:00:00+01:00"}
    daily = {"kind": "interval", "minutes": 1440}
    variations = {
        "daily": {"schedule": daily, "next_run_at": "2020-01-01T09:00:00+00:00"},
        "scripted": {"script": "watch.py"},
        "missed": {"schedule": past},
        "anonymous": {"origin": {"platform": "telegram", "chat_id": -5}},
        "elsewhere": {"deliver": "matrix:room"},
        "done": {"repeat": {"times": 2, "completed": 2}},
        "broken": {"schedule": {"kind": "cron", "expr": "61 * * * *"}},
        "odd": {"schedule": 5},
    }
    listed = [{**JOB, "id": name, "name": name, **more} for name, more in variations.items()]
    report = bring(old, home, {"cron/jobs.json": "\ufeff" + json.dumps({"jobs": listed})})
    found = jobs_of(home)
    assert found.pop("daily").due % 86400 == 9 * 3600
    assert {name: job.state for name, job in found.items()} == dict.fromkeys(
        ("scripted", "missed", "anonymous", "elsewhere"), "paused"
    )
    assert [line.split()[1] for line in report.left] == ["done", "broken", "odd"]


def test_routes_and_named_files_come_along_and_links_and_restrictions_are_reported(home, old):
    files = {
        "config.yaml": "terminal:\n  credential_files: [google.json, auth.json]\n"
        "agent:\n  disabled_toolsets: [terminal]\n",
        "google.json": "{}",
        "auth.json": "{}",
        "skills/a/SKILL.md": "a",
        "webhook_subscriptions.json": {
            "ci": {"secret": "s", "prompt": "Cost: ${amount}", "created_at": "then"},
            "filtered": {"secret": "s", "script": "filter.py"},
        },
    }
    write(old, files)
    (old / "skills/a/key").symlink_to(old / "auth.json")
    report = bring(old, home)
    routes = load(home).platforms.webhook.routes
    assert {name: route.prompt for name, route in routes.items()} == {"ci": "Cost: ${amount}"}
    assert load(home).platforms.webhook.enabled is False
    assert (home.path / "google.json").exists() and not (home.path / "auth.json").exists()
    assert [path.name for path in (home.skills / "a").iterdir()] == ["SKILL.md"]
    assert "disabled_toolsets is NOT enforced" in " ".join(report.review)


def test_a_route_that_would_stop_the_start_is_an_error(home, old):
    routes = {"pr": {"secret": "s", "deliver": "telegarm"}}
    report = bring(
        old, home, {".env": "WEBHOOK_ENABLED=true", "webhook_subscriptions.json": routes}
    )
    assert "routes.pr.deliver" in report.errors[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [("config.yaml", "a: [\n"), ("pairing/slack-approved.json", "{"), ("cron/jobs.json", "5")],
)
def test_a_damaged_file_is_named(home, old, name, text):
    (error,) = bring(old, home, {name: text}).errors
    assert str(old / name) in error


def test_a_setting_that_is_refused_here_can_be_mended_in_the_copy(home, old):
    files = {"config.yaml": "approvals:\n  mode: lax\n", "cron/jobs.json": [JOB]}
    assert f"{home.config}:2" in bring(old, home, files).errors[0]
    set_value(home, "approvals.mode", "manual")
    assert not bring(old, home).errors and jobs_of(home)


def test_a_home_is_not_imported_into_itself(home):
    create_home(home)
    with pytest.raises(GatehouseError, match="overlap"):
        bring(home.path, home)


def test_a_file_that_hermes_lacks_is_not_reported_as_carried(old, home):
    assert bring(old, home, {".env": "A=1\n"}).carried == [".env"]


@pytest.mark.parametrize("rest", ["", "timezone: UTC\n"])
def test_variables_that_hermes_kept_in_config_yaml_still_apply(home, old, rest):
    config = f"TELEGRAM_ALLOWED_USERS: 1001,1002\n# Mine\n{rest}DISCORD_IGNORED_CHANNELS: 7\n"
    files = {
        "config.yaml": f"{config}# Also mine\nTELEGRAM_HOME_CHANNEL: 1\n",
        ".env": "TELEGRAM_HOME_CHANNEL=2",
        "pairing/telegram-approved.json": {"1002": {}},
    }
    assert not bring(old, home, files).errors
    assert (role(home, "1001"), role(home, "1002")) == (Role.OWNER, Role.USER)
    platforms = load(home).platforms
    assert (platforms.discord.ignored_channels, platforms.telegram.home_channel) == (("7",), "2")
    assert "# Mine" in home.config.read_text() and "# Also mine" in home.config.read_text()


def test_a_job_whose_target_would_fail_here_is_reported(home, old):
    origin = {"platform": "telegram", "chat_id": 1002, "user_id": 1002}
    variations = {
        "fine": {"deliver": "origin", "origin": origin},
        "foreign": {"deliver": "telegram:-5", "origin": origin},
        "named": {"deliver": "telegram:#general"},
    }
    files = {
        ".env": "TELEGRAM_BOT_TOKEN=1:x",
        "pairing/telegram-approved.json": {"1002": {}},
        "cron/jobs.json": [{**JOB, "id": name, **more} for name, more in variations.items()],
    }
    doubts = [line for line in bring(old, home, files).review if "cannot deliver" in line]
    assert [line.split()[1] for line in doubts] == ["foreign", "named"]


@pytest.mark.parametrize(("provider", "flagged"), [("openai-codex", True), ("ollama", False)])
def test_a_model_that_cannot_be_used_here_is_reported(old, home, provider, flagged):
    report = bring(old, home, {"config.yaml": f"model: {{provider: {provider}, default: m}}\n"})
    assert any(provider in line for line in report.review) == flagged


def test_a_move_leaves_the_network_as_open_as_it_was(old, home):
    create_home(home)
    assert not bring(old, home, {".env": "A=1\n"}).errors
    assert load(home).terminal.network is True


@pytest.mark.parametrize(("remark", "kept"), [("", False), ("# My own note.\n", True)])
def test_a_released_starter_is_replaced_unless_someone_wrote_in_it(old, home, remark, kept):
    text = f"# terminal:\n#   sandbox: required  # auto, required or off\n{remark}"
    home.config.write_text(text)
    report = bring(old, home, {"config.yaml": "timezone: UTC\n"})
    assert bool(report.errors) == (home.config.read_text() == text) == kept


async def test_what_gatehouse_lacks_costs_only_its_own_part_and_is_named(home, old):
    url, route = "http://127.0.0.1:9/mcp", {"secret": "s"}
    lacking = {
        "filtered": {"filters": [{"field": "action", "equals": "opened"}]},
        "scripted": {"script": "check.py"},
        "comments": {"deliver": "github_comment"},
        "elsewhere": {"deliver": "matrix"},
        "chosen": {"deliver": "telegram", "deliver_extra": {"chat_id": "{chat}"}},
    }
    routes = {"fine": {}, "off": {"enabled": False}, **lacking}
    settings = {
        "approvals": {"discord_prompt_timeout": 60},
        "providers": {"own": {"baseUrl": url, "keyEnv": "OWN_KEY"}},
        "fallback_providers": [{"model": "a", "api_mode": "bedrock_converse"}, {"model": "b"}],
        "auxiliary": {"vision": {"model": "v", "api_mode": "codex_app_server"}},
        "mcp_servers": {
            "wiki": {"url": url, "auth": "oauth", "oauth": {"client_id": "abc"}},
            "mutual": {"url": url, "client_cert": "a.pem", "sampling": {"enabled": True}},
            "both": {"url": url, "command": "npx"},
            "odd": {"url": url, "auth": "kerberos"},
        },
        "platforms": {
            "buzz": {"enabled": True},
            "whatsapp": {"extra": {"allowFrom": ["15551234567"]}},
            "webhook": {"enabled": True, "routes": {k: route | v for k, v in routes.items()}},
        },
    }
    report = bring(old, home, {"config.yaml": settings})
    assert not report.errors
    doctor = [check.detail for check in await examine(home, offline=True)]
    named = [*lacking, "fallback_providers.0", "auxiliary.vision", "mcp_servers.odd", "buzz"]
    named.append("mcp_servers.both")
    for lines in (report.review + report.left, doctor):
        assert [name for name in (*named, "client_cert") if name not in "".join(lines)] == []
    config = load(home)
    assert list(webhooks.enabled(config)) == ["fine"] and not config.enabled_platforms()
    assert [model.default for model in config.fallback_providers] == ["b"]
    assert config.mcp_servers["wiki"].oauth.client_id == "abc" and "mutual" in config.mcp_servers
    assert config.providers["own"].key_env == "OWN_KEY"
    assert config.platforms.whatsapp.allow_from == ("15551234567",)


def test_microsoft_graphs_settings_come_along_and_its_secret_is_masked(home, old):
    env = (
        "MSGRAPH_WEBHOOK_ENABLED=true\nMSGRAPH_WEBHOOK_CLIENT_STATE=plain words\n"
        "MSGRAPH_WEBHOOK_ACCEPTED_RESOURCES=chats, users/*\n"
        "MSGRAPH_WEBHOOK_ALLOWED_SOURCE_CIDRS=192.0.2.0/24\n"
    )
    extra = {"port": 9000, "max_seen_receipts": 10, "webhook_path": "graph"}
    files = {".env": env, "config.yaml": {"platforms": {"msgraph_webhook": {"extra": extra}}}}
    report = bring(old, home, files)
    assert not report.errors and "MSGRAPH_WEBHOOK_HOST" in "".join(report.review)
    settings = load(home).platforms.msgraph_webhook
    assert (settings.port, settings.accepted_resources) == (9000, ("chats", "users/*"))
    assert mask("it is plain words", load(home)) == "it is [REDACTED]"


def test_a_main_model_that_is_left_out_is_not_replaced_by_another_provider(home, old):
    model = {"default": "m", "provider": "bedrock", "api_mode": "bedrock_converse"}
    report = bring(old, home, {"config.yaml": {"model": model}, ".env": "OPENROUTER_API_KEY=key"})
    review = "".join(report.review)
    assert not report.errors and "`model` is left out" in review
    assert "No model will answer yet" in review
