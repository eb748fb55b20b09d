"""The Overview's counts, links and remedies, through its route."""

import html
import json
import re
import time
from datetime import datetime, timedelta
from urllib.parse import parse_qsl
from zoneinfo import ZoneInfo

import pytest

from approvals import decision
from tests.console.logs import CONNECT, HOST, cards, words
from tests.console.support import signed_in
from tests.support import until


async def answer(world, user, command, choice):
    await world.chat.say(user, f"run: {command}")
    card = await world.card(user, command)
    await world.chat.press(user, card, choice)
    await until(lambda: not card.buttons or "once" not in str(card.buttons).lower())
    await world.idle()


@pytest.mark.slow
async def test_the_overview_counts_answers_and_sees_that_its_remedy_worked(world):
    client, command = await signed_in(world), "rm -rf cache"
    for choice in ("once", "once", "once"):
        await answer(world, world.owner, command, choice)
    await answer(world, world.owner, "rm -rf src", "deny")
    page = words(await client.get("overview"))
    assert "4 cards 25% of answers were no 0 went unanswered" in page
    assert "recursive delete 4 cards: 3 approved, 1 denied" in page
    assert f"It covers just this text. {command}" in page and "command_allowlist" not in page
    await answer(world, world.owner, command, "always")
    await until(lambda: world.gateway.source.current.command_allowlist)
    assert "now covered by: Always grant" in words(await client.get("overview"))


async def test_the_overview_names_the_setting_behind_each_cause(world):
    world.configure(approvals={"ask": ["make deploy*"]}, terminal={"allowed_hosts": ["old.test"]})
    client = await signed_in(world)
    remedies = {
        "systemctl restart web": (HOST, r"to command_allowlist\. [^.]+\. systemctl restart \*"),
        "connect to a.test, old.test": (CONNECT, r"anything\. a\.test.*now covers this host"),
        "make deploy": ({"why": decision.ASKED_EVERY_TIME}, r"approvals\.ask\. make deploy\*"),
        "ls": ({"why": decision.OF_A_GUEST}, r"gateway\.allowed_users\. telegram:7"),
        "mcp:a:b": ({"kind": "external", "rules": ["mcp:a:b"]}, r"command_allowlist\. mcp:a:b"),
        "Start anew?": ({"kind": "confirm"}, r"approvals\.destructive_slash_confirm: false"),
        "python3 -c 'print(1)'": ({"rules": ["inline"]}, r"approvals\.mode: smart"),
    }
    for subject, (details, _) in remedies.items():
        cards(world.home, subject, "approved", "approved", "approved", **details)
    cards(world.home, "connect to bad.test", "approved", "denied", "expired", **CONNECT)
    cards(world.home, "echo long ago", "denied", now=time.time() - 40 * 86_400)
    page = words(await client.get("overview"))
    for _, remedy in remedies.values():
        assert re.search(remedy, page), remedy
    assert "1 unanswered 3\N{MULTIPLICATION SIGN} connect to bad.test People say no" in page
    assert "long ago" not in page and "long ago" in await client.get("overview", days=90)


async def test_each_cause_links_to_its_own_cards(world):
    client = await signed_in(world)
    causes = {
        "rm -r cache": {"rules": ["recursive delete"]},
        "systemctl restart web": HOST,
        "connect to a.test:8443": CONNECT,
        "make deploy": {"why": decision.ASKED_EVERY_TIME, "rules": ["recursive delete"]},
        "ls": {"why": decision.OF_A_GUEST, "person": "telegram:8"},
        "pwd": {"why": decision.OF_A_GUEST, "person": "telegram:9"},
        "Start anew?": {"kind": "confirm"},
    }
    for subject, details in causes.items():
        cards(world.home, subject, "approved", **details)
    links = re.findall(r'<h3[^>]*><a href="history\?([^"]+)"', await client.get("overview"))
    found = []
    for link in reversed(links):
        query = dict(parse_qsl(html.unescape(link)))
        lines = (await client.post("export", format="jsonl", **query)).said.splitlines()
        found.append([json.loads(line)["subject"] for line in lines])
    assert found == [["rm -r cache", "make deploy"], *([subject] for subject in list(causes)[1:])]


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Kathmandu"])
async def test_both_charts_begin_their_days_at_the_configured_midnight(world, zone):
    world.configure(timezone=zone)
    day = datetime.now(ZoneInfo(zone)).replace(hour=0, minute=0, second=0) - timedelta(2)
    cards(world.home, "rm -r a", "denied", now=day.timestamp() - 2)
    cards(world.home, "rm -r a", "approved", "approved", now=day.timestamp() + 2)
    page = await (await signed_in(world)).get("overview", days=7)
    assert page.count(f"<title>{day - timedelta(1):%d %b}: 1 denied</title>") == 2
    assert page.count(f"<title>{day:%d %b}: 2 approved</title>") == 2


async def test_an_empty_period_says_so_and_another_length_is_refused(world):
    client = await signed_in(world)
    assert "No card was raised in these 7 days" in await client.get("overview", days=7)
    refused = await client.call("GET", "/console/api/overview?days=8")
    assert (refused.status, refused.said) == (400, "The period is 7, 30 or 90 days.")
