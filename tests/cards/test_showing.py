"""Facts on their way to a person, through a whole gateway."""

import json

import pytest

from sandbox.facts.inspector import Inspector
from tests.console.browsers import BROWSERS, launched
from tests.console.support import new_link, signed_in
from tests.gateway.test_approval_api import call, new_token
from tests.harness import PLATFORMS, make_world
from tests.standins.model import KEY, Step, run
from tests.support import until

pytestmark = pytest.mark.slow
LOOKING = {"approvals": {"facts_seconds": 30}}
MARKUP = "<b>@everyone</b> *bold* <!channel>"


@pytest.fixture
async def world(home, request):
    async with make_world(home, getattr(request, "param", "telegram"), **LOOKING) as world:
        await world.start()
        yield world


@pytest.mark.parametrize("world", [*PLATFORMS, "whatsapp"], indirect=True)
async def test_a_short_card_comes_first_and_its_details_follow_as_text(world):
    script = f"echo {MARKUP} {KEY} \u202e\n" + "echo a line of the script\n" * 500
    (world.workspace / "go.sh").write_text(script)
    job = world.job()
    world.model.script(run(f"{job.command} && sh go.sh", purpose=f"Tidy.\nUndo: yes {MARKUP}"))
    await world.chat.say(world.owner, "tidy up")
    card = await world.card(world.owner, job.command)
    details = await world.chat.sees(world.owner, "Details of request")
    assert "Deletes: 1 empty folder\nRuns: go.sh, 501 lines" in card.text
    assert f"The model claims: “Tidy. Undo: yes {MARKUP}”" in card.text
    assert len(card.text) < 900 and "Their words" not in card.text
    history = world.chat.history(world.owner)
    assert history.index(card) < history.index(details)
    assert rf"echo {MARKUP} [REDACTED] \u202e" in details.text
    assert "Session covers" in card.text and "Always covers" in details.text
    assert "NOT shown here" in details.text and not (card.pings or details.pings)
    assert KEY not in str(world.query("SELECT question FROM requests"))

    await world.chat.say(world.owner, "no", reply_to=details)
    await until(lambda: world.query("SELECT 1 FROM requests WHERE state = 'denied'"))


async def test_an_approver_reads_the_teammates_words_and_the_teammate_no_facts(world):
    world.model.script(
        Step("I will restart it.", [("terminal", {"command": "sh a", "host": True})])
    )
    await world.chat.say(world.user, f"the site is down {KEY} " + "please " * 30 + "hurry")
    card = await world.card(world.owner, "sh a")
    assert "Their words: “the site is down [REDACTED] please" in card.text
    assert "The model claims: “I will restart it.”" in card.text
    assert "Runs: not known, because a does not exist now" in card.text
    await world.chat.sees(world.owner, "please hurry")
    assert "Runs" not in (await world.chat.sees(world.user, "Waiting for")).text


async def test_facts_that_would_crowd_the_card_follow_it(world):
    scripts = "; ".join(f"sh script{number}.sh" for number in range(7))
    await world.chat.say(world.owner, f"host: {scripts}")
    card = await world.card(world.owner, scripts)
    assert "The details hold 3 more facts." in card.text and "script6.sh does" not in card.text
    await world.chat.sees(world.owner, "script6.sh does not exist now")


async def test_a_terminal_prints_the_details_above_its_prompt(home):
    async with make_world(home, **LOOKING) as world:
        (world.workspace / "go.sh").write_text("echo from the script\n")
        done = await world.cli("chat", input=f"!{world.job().command} && sh go.sh\nd\n")
    marks = "Runs: go.sh, 1 line", "echo from the script", "[d]eny", "Denied"
    places = [done.stdout.index(mark) for mark in marks]
    assert places == sorted(places)


async def test_a_long_diff_follows_its_card_whole(world):
    world.configure(approvals={"ask": ["write *"]})
    content = "".join(f"line {number}\n" for number in range(900))
    await world.chat.say(
        world.owner, f"tool: write_file {json.dumps({'path': '../.bashrc', 'content': content})}"
    )
    card = await world.card(world.owner, "The whole diff follows")
    await world.chat.sees(world.owner, "+line 899")
    assert "+line" not in card.text and "900 lines added" in card.text
    assert all(f"+line {number}" in world.chat.screen(world.owner) for number in range(900))


async def test_facts_outlive_a_restart_as_they_were_gathered(world):
    job = world.job()
    (world.workspace / "victim1/<i>.txt").write_text("12345")
    await world.chat.say(world.owner, f"run: {job.command}")
    card = await world.card(world.owner, job.command)
    await world.stop()
    (world.workspace / "victim1/<i>.txt").unlink()
    await world.start()
    assert "victim1/&lt;i&gt;.txt (5 bytes)" in await (await signed_in(world)).get("approvals")
    await world.chat.press(world.owner, card, "once")
    await until(lambda: job.runs == 1 and "Approved once" in card.text)
    assert "Deletes: victim1/<i>.txt (5 bytes)" in card.text


async def test_a_slow_or_broken_look_never_costs_the_card(world, monkeypatch):
    world.configure(approvals={"facts_seconds": 0.001})
    await until(lambda: world.gateway.source.current.approvals.facts_seconds < 1)
    job, card = await world.ask()
    assert "not known, because looking took too long" in card.text
    await world.chat.press(world.owner, card, "once")
    await until(lambda: job.runs == 1)

    monkeypatch.setattr(Inspector, "facts", None)
    _, card = await world.ask()
    assert "Facts: not known, because gathering them failed" in card.text


async def test_a_programs_request_has_facts_that_only_the_approver_sees(world):
    (world.workspace / "old").mkdir()
    (world.workspace / "old/a").write_text("123")
    asked = {"kind": "command", "text": "rm -r old", "directory": str(world.workspace)}
    token = new_token(world)
    _, status = await call(world, token, "POST", json={**asked, "purpose": "Free space"})
    card = await world.card(world.owner, "rm -r old")
    assert "Deletes: old/a (3 bytes)\nUndo: NO, no checkpoint is taken" in card.text
    assert "The program claims: “Free space”" in card.text
    assert "3 bytes" not in str(await call(world, token, "GET", f"/{status['id']}"))


@pytest.mark.parametrize("name", BROWSERS)
async def test_the_consoles_buttons_fit_a_phone_above_the_details(world, name):
    (world.workspace / "go.sh").write_text(f"echo {'wide' * 99}\n" * 200)
    await world.chat.say(world.owner, f"run: {world.job().command} && sh go.sh")
    await world.card(world.owner, "go.sh")
    async with launched(name) as browser:
        page = await browser.new_page(viewport={"width": 390, "height": 750})
        await page.goto(new_link(world.home))
        deny = await page.get_by_role("button", name="Deny").bounding_box()
        bar, details = [await page.locator(each).bounding_box() for each in ("nav", ".more")]
        assert deny["y"] + deny["height"] <= min(bar["y"], details["y"])
        assert await page.evaluate("document.documentElement.scrollWidth") <= 390
