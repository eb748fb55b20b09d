"""No route lets one person past a quorum, and the gateway's own doings pass the gate too."""

import json
import re
import time

import pytest

from approvals import advice
from approvals.scanners.tirith import MAX_FINDINGS, Tirith
from core import audit
from core.database import transaction
from tests.console.support import signed_in
from tests.gateway.test_cron import add, fire, tool
from tests.harness import make_world
from tests.policy_support import configured
from tests.support import until

LOOK_ALIKES = {"tirith:confusable_domain": 2}


def scanner(folder, *rules, status=1):
    """Stands in for tirith, and finds these in every command."""
    findings = json.dumps({"findings": [{"rule_id": each, "title": "Odd"} for each in rules]})
    path = folder / "scanner"
    path.write_text(f"#!/bin/sh\necho '{findings}'\nexit {status}\n")
    path.chmod(0o755)
    return {"tirith_enabled": True, "tirith_path": str(path), "tirith_timeout": 100}


def need_two(world, quorum, **more):
    approvers = {"ana": [f"telegram:{world.user}"], "bo": [f"telegram:{world.other}"]}
    world.configure(approvals={"approvers": approvers, "quorum": quorum, **more})


async def both_agree(world, job, choice="once"):
    first, second = [await world.card(each, job.command) for each in (world.user, world.other)]
    assert "Needs 2 different approvers" in first.text
    await world.chat.press(world.user, first, choice)
    await until(lambda: "agrees" in second.text)
    before = job.runs
    await world.chat.press(world.other, second, choice)
    await until(lambda: job.runs == before + 1)
    await world.idle()
    return first


@pytest.mark.parametrize(
    ("route", "status", "rule"),
    [
        ({"ask": ["echo *"]}, 1, "tirith:confusable_domain"),
        ({"yolo": True}, 1, "tirith:confusable_domain"),
        ({"yolo": True}, 9, "tirith:unavailable"),
    ],
)
async def test_a_scanners_finding_is_on_every_card_and_counts(world, tmp_path, route, status, rule):
    security = scanner(tmp_path, "confusable_domain", status=status)
    world.configure(security={**security, "tirith_fail_open": False})
    need_two(world, LOOK_ALIKES, **route)
    job = world.job()
    await world.chat.say(world.owner, f"run: {job.command}")
    assert rule in (await world.card(world.user, job.command)).text
    await both_agree(world, job)


async def test_other_findings_cannot_crowd_out_the_one_with_a_quorum(home, tmp_path):
    security = scanner(tmp_path, *map(str, range(MAX_FINDINGS)), "confusable_domain")
    found = await Tirith(home).scan("ls", configured(security=security, quorum=LOOK_ALIKES))
    assert "tirith:confusable_domain" in [each.rule for each in found]


async def test_an_owner_cannot_pass_a_quorum_by_scheduling(world):
    world.configure(approvals={"cron_mode": "approve", "quorum": {"recursive delete": 2}})
    job = world.job()
    scheduled = add(world, f"run: {job.command}")
    assert (await fire(world, scheduled), job.runs) == ("blocked", 0)
    assert not any(message.buttons for message in world.chat.history(world.owner))
    world.configure(approvals={"quorum": 1})
    await fire(world, scheduled)
    assert job.runs == 1


@pytest.mark.parametrize("choice", ["session", "always"])
async def test_a_grant_holds_only_if_as_many_gave_it_as_are_now_needed(world, choice):
    job, card = await world.ask()
    await world.chat.press(world.owner, card, choice)
    await until(lambda: job.runs)
    await world.idle()
    world.config["command_allowlist"] = [
        json.loads(key) for (key,) in world.query("SELECT entry FROM allowlist_entries")
    ]
    everyone = [f"telegram:{each}" for each in (world.owner, world.user, world.other)]
    world.configure(gateway={"owners": everyone})
    await world.chat.say(world.owner, f"run: {job.command}")
    await until(lambda: job.runs == 2)
    await world.idle()

    need_two(world, {"recursive delete": 2})
    await world.chat.say(world.owner, f"run: {job.command}")
    await both_agree(world, job, choice)
    await world.chat.say(world.owner, f"run: {job.command}")
    await until(lambda: job.runs == 4)


async def test_a_rule_with_a_quorum_that_came_while_the_card_was_open_holds(world):
    job, card = await world.ask()
    rule = {
        "key": "echo",
        "why": "echoes",
        "program": "echo",
        "catches": ["echo x"],
        "spares": ["ls"],
    }
    world.configure(approvals={"rules": [rule], "quorum": {"echo": 2}})
    await world.chat.press(world.owner, card, "once")
    await world.chat.sees(world.owner, "It now needs more approvers.")
    assert not job.runs


async def test_one_sign_in_cannot_add_an_entry_that_lifts_a_quorum(world):
    world.configure(approvals={"quorum": {"git force push (rewrites remote history)": 2}})
    details = {"kind": "command", "place": "host"}
    approved = {"subject": "git push origin main", "outcome": "approved", "details": details}
    with transaction(world.home) as db:
        for _ in range(2):
            audit.record(db, "decision", now=time.time(), **approved)
    client = await signed_in(world)
    suggestion = re.search(r'"suggestion" value="(\w+)"', await client.get("suggestions"))[1]
    assert "approvals.quorum" in (await client.post("accept", suggestion=suggestion)).said
    assert not world.gateway.source.current.command_allowlist


def test_settings_that_leave_a_quorum_unasked_raise_a_warning():
    assert "mode is off" in advice.warnings(configured(mode="off", quorum=2))[0]
    assert "tirith_fail_open" in advice.warnings(configured(quorum=LOOK_ALIKES))[0]
    closed = {"tirith_fail_open": False}
    assert advice.warnings(configured(security=closed, quorum=LOOK_ALIKES)) == []
    assert advice.warnings(configured(mode="off")) == advice.warnings(configured(quorum=2)) == []


async def test_a_new_job_needs_its_card_on_an_isolated_backend_too(home, tmp_path):
    home.env.write_text(f"DOCKER_HOST=unix://{tmp_path}/no-engine\n")
    settings = {"approvals": {"cron_mode": "approve"}}
    async with make_world(home, "telegram", **settings) as world:
        world.config["terminal"] = {"backend": "docker"}
        world.configure()
        await world.start()
        await world.chat.say(world.owner, tool(action="create", schedule="every 1h", prompt="hi"))
        card = await world.card(world.owner, "cronjob create")
        assert "(docker)" in card.text
        await world.chat.press(world.owner, card, "once")
        await world.chat.sees(world.owner, "Scheduled job")


async def test_a_deny_rule_stops_an_attachment_and_ask_does_not(world):
    world.configure(approvals={"deny": ["save *.exe"], "ask": ["save *"]})
    await world.chat.say(world.owner, "look", file=("a.exe", "application/octet-stream", b"x"))
    await world.chat.sees(world.owner, "a.exe could not be received: The operator forbids this.")
    await world.chat.say(world.owner, "look", file=("b.txt", "text/plain", b"x"))
    await world.chat.sees(world.owner, "saved as")
    assert [path.suffix for path in (world.workspace / "received").iterdir()] == [".txt"]
