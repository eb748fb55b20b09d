import asyncio
import subprocess

import click
import pexpect
import pytest
from click.testing import CliRunner

from core.config.source import load
from core.database import reading, transaction
from gatehouse.onboarding import model, owner
from gateway.access import authorization
from gateway.runtime import lock
from tests.harness import make_world
from tests.support import GATEHOUSE, clean_env, until

KEY = "k3y-of-a-local-server"


@pytest.fixture
async def blank(home):
    """Stand-ins, and settings that say only where Telegram is."""
    async with make_world(home, "telegram") as world:
        address = world.chat.settings()["base_url"]
        home.config.write_text(f"# Mine.\nplatforms:\n  telegram:\n    base_url: {address}\n")
        yield world


def owners(home):
    with reading(home) as db:
        return [person.id for person in authorization.owners(db, load(home, {}))]


@pytest.mark.slow
async def test_a_newcomer_ends_with_a_paired_bot_under_a_service(home, blank, supervisors):
    env = clean_env(home, PATH=supervisors.path)
    terminal = pexpect.spawn(GATEHOUSE[0], [*GATEHOUSE[1:], "setup"], env=env, encoding="utf-8")
    screen = []

    async def answer(prompt, text=None):
        await asyncio.to_thread(terminal.expect, prompt, 90)
        screen.append(terminal.before)
        if text is not None:
            terminal.sendline(text)

    try:
        await answer("Provider", "custom")
        await answer("Address", blank.model.url)
        await answer("API key", KEY)
        await answer("Model", "")
        await answer(r"Platform \[", "")
        await answer("Bot token", "123:mistyped")
        await answer(r"Platform \[", "1")
        await answer("Bot token", blank.chat.token)
        await answer("Send your bot")
        await blank.chat.say(blank.stranger, "hi")
        await answer("owner\\?", "n")
        await blank.chat.say(blank.owner, "hi")
        await answer("owner\\?", "y")
        await blank.chat.sees(blank.owner, "You are the owner")
        await answer("Install it", "")
        await answer(pexpect.EOF)
    finally:
        await asyncio.to_thread(terminal.close)
    assert terminal.exitstatus == 0 and "receiving on telegram" in screen[-1]
    assert owners(home) == [blank.owner] and lock.holder(home)
    assert home.env.stat().st_mode & 0o777 == 0o600
    for secret in (KEY, blank.chat.token):
        assert secret not in "".join(screen) + home.config.read_text()
    calls = len(blank.model.requests)
    await blank.chat.say(blank.owner, "hello")
    await until(lambda: len(blank.model.requests) > calls)
    assert blank.model.headers[-1]["Authorization"] == f"Bearer {KEY}"
    await blank.idle()


async def test_flags_do_the_same_and_can_be_repeated(home, blank, gatehouse, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", blank.chat.token)
    flags = ("--base-url", blank.model.url, "--platform", "telegram", "--owner")
    for person in (blank.owner, blank.owner, blank.user):
        status, output = await gatehouse("setup", *flags, person)
        assert status == 0, output
    assert owners(home) == [blank.owner, blank.user]
    assert home.config.read_text().startswith("# Mine.")


async def test_a_new_owner_joins_those_that_an_allowlist_made(home, blank, gatehouse):
    home.env.write_text(f"TELEGRAM_ALLOWED_USERS={blank.user}\n")
    pasted = f'\ufeff"{blank.chat.token}"\r'
    flags = ("--platform", "Telegram", "--token", pasted, "--owner", blank.owner)
    assert (await gatehouse("setup", *flags))[0] == 0
    assert owners(home) == [blank.owner, blank.user]


async def find_owner(home, answers):
    step = click.command("step")(lambda: owner.interview(home, "telegram"))
    done = await asyncio.to_thread(CliRunner().invoke, step, [], answers, catch_exceptions=False)
    return done.output


async def test_the_confirmed_owner_stays_one_when_a_friend_is_listed(home, world):
    world.configure(gateway={"owners": []}, platforms={"telegram": {"allow_from": []}})
    await world.chat.say(world.owner, "hi")
    await find_owner(home, "y\n")
    home.env.write_text(f"TELEGRAM_ALLOWED_USERS={world.user}\n")
    assert owners(home) == [world.owner]


@pytest.mark.parametrize(
    "settings", ["", "unauthorized_dm_behavior: ignore", "gateway: {allow_all_users: true}"]
)
async def test_an_owner_who_would_get_no_code_is_named_instead(home, blank, settings):
    home.env.write_text(f"TELEGRAM_BOT_TOKEN={blank.chat.token}\n")
    home.config.write_text(f"{home.config.read_text()}{settings}\n")
    if not settings:
        with transaction(home) as db:
            db.execute(
                "INSERT INTO paired VALUES ('telegram', ?, 'Ana', 0, '', 0, 1)", [blank.owner]
            )
    output = await find_owner(home, f"@ana\n{blank.owner}\n")
    assert "numeric user id" in output and (settings or "Ana" in output)
    assert owners(home) == [blank.owner]


async def test_what_fails_its_check_is_not_saved(home, blank, gatehouse):
    before = home.config.read_text()
    for flags in (
        ("--base-url", blank.model.url + "/nowhere", "--api-key", KEY),
        ("--platform", "telegram", "--token", f"123:{KEY}"),
        ("--platform", "telegram", "--token", blank.chat.token, "--owner", "@ana"),
    ):
        status, output = await gatehouse("setup", *flags)
        assert status == 1 and KEY not in output + home.env.read_text()
    assert home.config.read_text() == before and not load(home).enabled_platforms()


async def test_without_answers_it_points_to_the_flags(gatehouse):
    status, output = await gatehouse("setup")
    assert status == 1 and "--help" in output


def test_tab_completes_in_bash(home):
    script = """
        eval "$(gatehouse completion bash)"
        COMP_WORDS=(gatehouse gateway sta) COMP_CWORD=2
        _gatehouse_completion gatehouse
        echo "${COMPREPLY[@]}"
    """
    env = clean_env(home, PATH=f"{GATEHOUSE[0].rpartition('/')[0]}:/usr/bin:/bin")
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout == "start status\n", done.stderr


@pytest.mark.parametrize(("sandbox", "ending"), [("auto", "could not read"), ("off", "CAN read")])
async def test_setup_ends_by_trying_to_read_the_token(home, blank, sandbox, ending):
    home.config.write_text(f"{home.config.read_text()}terminal: {{sandbox: '{sandbox}'}}\n")
    done = await blank.cli("setup", "--platform", "telegram", "--token", blank.chat.token)
    assert blank.chat.token in home.env.read_text()
    assert f"a test command {ending} the keys" in done.stdout.rpartition("\n\n")[2]


async def test_a_lesser_provider_is_saved_with_its_own_variable(home, blank, gatehouse):
    flags = ("--provider", "glm", "--base-url", blank.model.url, "--api-key", KEY)
    status, output = await gatehouse("setup", *flags)
    config = load(home, {})
    assert status == 0, output
    assert (config.model.provider, config.env["GLM_API_KEY"]) == ("zai", KEY)
    assert blank.model.headers[-1]["Authorization"] == f"Bearer {KEY}"


async def test_a_provider_with_no_usual_address_is_asked_for_one(home, blank):
    step = click.command("step")(lambda: model.interview(home))
    answers = f"azure\n{blank.model.url}\n{KEY}\n\n"
    await asyncio.to_thread(CliRunner().invoke, step, [], answers, catch_exceptions=False)
    config = load(home, {})
    assert (config.model.provider, config.model.base_url) == ("azure-foundry", blank.model.url)
    assert config.env["AZURE_FOUNDRY_API_KEY"] == KEY
