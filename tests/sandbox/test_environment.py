import os

import pytest
from msgspec import structs

from approvals.actions import Kind, Place
from core.config.platforms import PlatformSettings
from sandbox.base.mounts import refusal
from sandbox.commands.environment import passed_through
from tests.sandbox.driver import BOT_TOKEN, driving

EXPORTED = {
    "CFLAGS": "-O2",
    "OAUTH_MODE": "device",
    "OTHER_TOKEN": "exported-token",
    "OPENAI_API_KEY": "exported-provider-key",
    "ALSO_IN_FILE": "twice",
    "COPY": f"https://example.org/bot{BOT_TOKEN}/",
    "NOTIFY_SOCKET": "/nowhere",
    "WATCHDOG_USEC": "1",
}
IN_FILE = {"ALSO_IN_FILE": "twice", "PLAIN": "1", "MY_KEY": "mine", "HIVE_KEY": "hive"}
NEVER = ["TELEGRAM_BOT_TOKEN", "OPENAI_API_KEY", "COPY", "NOTIFY_SOCKET", "WATCHDOG_USEC"]


@pytest.fixture
async def box(home, monkeypatch):
    for name, value in EXPORTED.items():
        monkeypatch.setenv(name, value)
    terminal = {"env_passthrough": ["MY_KEY", "HIVE_KEY", "UNSET", *NEVER]}
    platforms = {"slack": {"env_passthrough": ["HIVE_*", "TELEGRAM_BOT_TOKEN"]}}
    async with driving(home, terminal, IN_FILE, platforms=platforms) as box:
        yield box


async def seen(box, **how):
    code = "import os; print(*os.environ)"
    names = await box.output(code if how.get("kind") else f"python3 -c '{code}'", **how)
    return set(names.split()) & {*EXPORTED, *IN_FILE, *NEVER, "UNSET"}


@pytest.mark.parametrize("place", list(Place))
async def test_the_terminal_gets_plain_exports_and_what_is_passed(box, place):
    assert await seen(box, place=place) == {"CFLAGS", "OAUTH_MODE", "MY_KEY"}


async def test_code_gets_only_what_is_passed(box):
    assert await seen(box, kind=Kind.CODE) == {"MY_KEY"}


async def test_a_skill_passes_variables_in_its_own_conversation_but_no_token(box):
    box.workspace.passthrough |= {"PLAIN", "OTHER_TOKEN", *NEVER}
    assert await seen(box, kind=Kind.CODE) == {"MY_KEY", "PLAIN", "OTHER_TOKEN"}
    assert await seen(box.of("2"), kind=Kind.CODE) == {"MY_KEY"}


async def test_a_platforms_variables_reach_only_its_terminal(box):
    slack = box.of("U1", platform="slack")
    assert await seen(slack) - await seen(box) == {"HIVE_KEY"}
    assert "HIVE_KEY" not in await seen(slack, kind=Kind.CODE)


async def test_the_operator_is_told_what_is_not_passed(box):
    assert all(any(w.startswith(name) for w in box.backends.warnings) for name in NEVER)


@pytest.mark.parametrize(
    "name",
    [
        *("../outside", "/etc/hostname", "~/outside", "link-out", ".", "", "folder", "a\0"),
        *(".env", "./.env", "folder/../.env", "link-env", "hard-env", "config.yaml"),
        *("state.db-wal", "profiles/b/.env", "logs/gateway.log", "mcp-tokens/a.json"),
        "tokens/hook-codex",
    ],
)
def test_no_credential_file_leaves_the_home_or_is_the_gateways(home, name):
    home.env.touch()
    (home.path / "folder").mkdir()
    (home.path / "link-out").symlink_to(home.path.parent / "outside")
    (home.path / "link-env").symlink_to(home.env)
    os.link(home.env, home.path / "hard-env")
    assert refusal(home, name)
    assert not refusal(home, "folder/google_token.json")


async def test_a_loaded_skill_and_its_files_are_read_only(home, mechanism):
    skill = home.skills / "gif"
    skill.mkdir(parents=True)
    (skill / "run.sh").write_text('cat "$HERMES_HOME/token.json"')
    (home.path / "token.json").write_text("granted")
    async with driving(home) as box:
        assert (await box.run(f"cat {skill}/run.sh")).status
        box.workspace.skill_folders |= {skill, home.path}
        box.workspace.credential_files |= {"token.json", ".env"}
        assert await box.output(f"sh {skill}/run.sh") == "granted"
        for attempt in (f"touch {skill}/new", f"cat {home.env}", f"rm {home.path}/token.json"):
            assert (await box.run(attempt)).status, attempt
        assert (await box.of("2").run(f"cat {home.path}/token.json")).status


@pytest.mark.parametrize("managed", ["by the harness", "says .env", ""])
async def test_buzz_credentials_reach_only_a_buzz_agents_local_terminal(home, monkeypatch, managed):
    monkeypatch.setenv("BUZZ_RELAY_URL", "wss://relay.test")
    env = {"BUZZ_PRIVATE_KEY": "nsec-of-the-agent", "BUZZ_COPY": BOT_TOKEN}
    if managed == "by the harness":
        monkeypatch.setenv("BUZZ_MANAGED_AGENT", "1")
    elif managed:
        env["BUZZ_MANAGED_AGENT"] = "1"
    ours = {"BUZZ_RELAY_URL", "BUZZ_PRIVATE_KEY"}

    async def given(box, kind=Kind.COMMAND):
        code = "import os; print(*os.environ)"
        names = await box.output(code if kind is Kind.CODE else f"python3 -c '{code}'", kind=kind)
        return set(names.split()) & {*ours, "BUZZ_COPY"}

    async with driving(home, {"env_passthrough": ["BUZZ_PRIVATE_KEY"]}, env) as box:
        box.workspace.passthrough |= ours
        buzz = box.of("npub", platform="buzz")
        assert await given(box) == (ours if managed == "by the harness" else set())
        assert await given(buzz) == ours
        assert await given(box, Kind.CODE) == await given(buzz, Kind.CODE) == set()
        config = box.source.current
    installed = structs.replace(config, other_platforms={"buzz": PlatformSettings()})
    assert ours <= passed_through(installed, buzz.workspace, terminal=True).keys()
    docker = structs.replace(config, terminal=structs.replace(config.terminal, backend="docker"))
    assert not passed_through(docker, buzz.workspace, terminal=True)
