import asyncio
import json
import os
import re

import pytest

from adapters.console.adapter import OWNER
from sandbox.checkpoints.engine import Engine
from tests.checkpoints.chatting import ON, said, undo
from tests.checkpoints.support import fill, tree
from tests.console.browsers import BROWSERS, launched
from tests.console.support import new_link, signed_in
from tests.gateway.test_api_server import ask, joined, serving
from tests.harness import PLATFORMS, make_world
from tests.standins.console import ConsoleStandIn
from tests.support import ROOT, cli


@pytest.mark.parametrize("platform", [*PLATFORMS, "whatsapp"])
async def test_every_platform_has_the_undo_button(home, platform):
    async with make_world(home, platform, **ON) as world:
        fill(world.workspace, {"a.csv": "1", "b.csv": "2", "c": "3"})
        before = tree(world.workspace)
        await world.start()
        line = (await said(world, "!rm -f *.csv; echo 4 > c"))[-1]
        assert line.text.startswith("Changed 1 file, deleted 2.")
        card, outcome = await undo(world, line)
        assert "bring back a.csv" in card and "revert c" in card and "3 files" in outcome
        assert tree(world.workspace) == before


async def test_the_consoles_chat_has_the_undo_button(home):
    async with make_world(home, **ON) as world:
        fill(world.workspace, {"a": "mine"})
        await world.start()
        world.chat, world.owner = ConsoleStandIn(world.gateway), OWNER.id
        await world.chat.start()
        await world.chat.say(world.owner, "!rm -f a")
        await undo(world, await world.card(world.owner, "Deleted 1 file", label="undo"))
        assert (world.workspace / "a").read_text() == "mine"


def test_a_first_run_in_the_terminal_offers_undo_as_the_readme_shows(home):
    steps = (ROOT / "README.md").read_text().partition("## Try it")[2].partition("\n## ")[0]
    typed = re.findall(r"`([^`]+)`", steps.partition("\n1. ")[2])
    result = cli(home, "chat", input="\n".join(typed) + "\n")
    assert "Deleted 1 folder. See /changes 2" in result.stdout
    assert "Deleted 1 file. See /changes 4, or undo with /rollback 4" in result.stdout
    assert "Rolled back turn 4" in result.stdout
    assert (home.path.parent / "gatehouse-workspace/notes.md").read_text() == "draft\n"


def test_a_single_query_names_the_way_back_beside_its_answer(home):
    fill(workspace := home.path.parent / "gatehouse-workspace", {"a": "mine"})
    result = cli(home, "chat", "-q", "!rm -f a")
    assert "Deleted 1 file" in result.stderr and "Deleted" not in result.stdout
    words = result.stderr.partition("undo with gatehouse ")[2].split()
    assert cli(home, *words, "--yes").returncode == 0 and (workspace / "a").read_text() == "mine"


@pytest.mark.parametrize("stream", [False, True])
async def test_an_api_client_is_told_only_when_its_turn_was_not_covered(home, stream):
    async def answer(text):
        found = await ask(world, text, stream=stream)
        return joined([c async for c in found]) if stream else found.choices[0].message.content

    async with serving(home) as world:
        world.configure(**ON)
        fill(home.checkpoints, {"store.db": os.urandom(9000)})
        await world.start()
        assert (await answer("run: echo mine > a")).count("may not all be undoable") == 1
        await world.gateway.backends.checkpoints.ask(Engine.purge)
        assert (await answer("run: rm -f a")).endswith("exit 0\n</untrusted>")
        (workspace,) = await world.gateway.backends.checkpoints.ask(Engine.workspaces)
        await world.cli("checkpoints", "restore", "--workspace", workspace, "--yes")
        assert "mine" in await answer("run: cat a")


@pytest.mark.slow
async def test_by_email_a_rollback_is_confirmed_by_sending_back_its_key(home):
    async with make_world(home, "email", **ON) as world:
        mail = world.chat
        await world.start()
        await mail.say(world.owner, "run: echo mine > a")
        await mail.sees(world.owner, "exit 0")
        await mail.say(world.owner, "run: rm -f a")
        line = await mail.sees(world.owner, "undo with /rollback 2")
        assert "exit 0" in line.get_body().get_content()
        await mail.say(world.owner, "/rollback 2")
        asked = (await mail.sees(world.owner, "To go ahead")).get_body().get_content()
        assert not world.audit(event="rollback")
        await mail.say(world.owner, asked.partition("send: ")[2].split("\n")[0].strip())
        await mail.sees(world.owner, "Rolled back turn 2")
        await mail.say(world.owner, "run: cat a")
        await mail.sees(world.owner, "mine")


async def test_the_command_line_lists_shows_and_restores_with_the_gateway_up_or_down(world):
    await world.start()
    await said(world, "run: rm -f *.csv; cp .env.example .env")
    assert (await world.cli("checkpoints", "restore", "-y", "1", ".env")).returncode == 0
    await said(world, "and now?")
    assert "revert .env" in json.dumps(world.model.requests[-1])
    await world.stop()
    listed, diff, refused = await asyncio.gather(
        world.cli("checkpoints", "list", "--json"),
        world.cli("checkpoints", "diff", "1"),
        world.cli("checkpoints", "restore", "1", input="n\n"),
    )
    assert [(each["turn"], each["deleted"]) for each in json.loads(listed.stdout)] == [
        (2, 0),
        (1, 2),
    ]
    assert "-1,10" in diff.stdout and "swordfish" not in diff.stdout
    assert refused.returncode == 1 and "bring back january.csv" in refused.stdout
    assert "Rolled back turn 1" in (await world.cli("checkpoints", "restore", "-y", "1")).stdout
    assert tree(world.workspace) == world.before and len(world.audit(event="rollback")) == 2


async def test_the_console_shows_a_diff_and_restores_an_oddly_named_file(world):
    odd = world.workspace / os.fsdecode(b"<b>\xff")
    odd.write_text("<script>")
    await world.start()
    await said(world, "!rm -f *.csv '<b>'*; cp .env.example .env")
    console = await signed_in(world)
    key = (await console.get("changes")).partition("&amp;turn=")[2][:24]
    page = await console.get("changes", turn=key)
    assert "-&lt;script&gt;" in page and "<b>" not in page and "swordfish" not in page
    path = next(part.partition('"')[0] for part in page.split('value="') if "%FF" in part[:300])
    plan = (await console.post("plan-rollback", turn=key, path=path)).said
    last = plan.partition('name="last" value="')[2].partition('"')[0]
    assert "Rolled back" in (await console.post("rollback", turn=key, path=path, last=last)).said
    assert odd.read_text() == "<script>" and not list(world.workspace.glob("*.csv"))
    assert world.audit(event="rollback")[0].person == "console:owner"
    assert (await console.post("rollback", turn=key, workspace="/etc", last=last)).status == 400


@pytest.mark.slow
@pytest.mark.parametrize("name", BROWSERS)
async def test_in_a_browser_a_turn_is_found_read_and_restored(world, name):
    await world.start()
    await said(world, "run: rm -f *.csv; cp .env.example .env; echo '# Oops' > report.md")
    async with launched(name) as browser:
        page, faults = await browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.set_default_timeout(60_000)
        await page.goto(new_link(world.home))
        await page.get_by_role("link", name="Changes").click()
        await page.get_by_role("link", name="Turn 1: Changed 2 files, deleted 2").click()
        await page.locator(".diff .bad", has_text="A week's work").wait_for()
        await page.get_by_role("button", name="Restore all").click()
        await page.get_by_text("bring back january.csv").wait_for()
        assert tree(world.workspace) != world.before
        await page.get_by_role("button", name="Roll back").click()
        await page.get_by_text("Rolled back turn 1: 4 files").wait_for()
    assert tree(world.workspace) == world.before and not faults


@pytest.mark.slow
def test_the_shells_list_says_when_another_backend_may_have_no_cover(home):
    assert "backend" not in cli(home, "checkpoints", "list").stdout.split("The store")[1]
    cli(home, "config", "set", "terminal.backend", "docker")
    assert "On the docker backend, only" in cli(home, "checkpoints", "list").stdout
