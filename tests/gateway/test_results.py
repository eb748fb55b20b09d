"""Everything that runs has one closing audit entry, tied to the decision that allowed it."""

import json

import pytest

from tests.harness import make_world
from tests.standins.model import Step
from tests.support import until


async def results(world, count=1):
    await until(lambda: len(world.audit(event="result")) >= count, lambda: world.audit())
    return world.audit(event="result")


async def test_an_approved_command_closes_with_its_status_turn_and_approver(world):
    job = world.job()
    await world.chat.say(world.owner, f"run: {job.command}; echo $((6000 + 1001))x; exit 3")
    await world.chat.press(world.owner, await world.card(world.owner, job.command), "once")
    (result,), (decision,) = await results(world), world.audit(outcome="approved")
    details = result.details
    assert (result.outcome, details["exit"], details["decision"]) == ("exited", 3, decision.id)
    assert details["approvers"] == f"telegram:{world.owner}" and details["seconds"] > 0
    assert [(details["turn"],)] == world.query("SELECT turn FROM requests")
    assert result.subject == decision.subject and "7001x" not in json.dumps(result)
    assert not world.query("SELECT 1 FROM open_runs")


@pytest.mark.parametrize(
    ("tool", "arguments", "outcome"),
    [
        ("terminal", {"command": "true"}, "exited"),
        ("terminal", {"command": "sleep 0.05", "background": True}, "exited"),
        ("terminal", {"command": "sleep 100", "timeout": 0.05}, "timed out"),
        ("terminal", {"command": "true", "workdir": "missing"}, "failed to start"),
        ("write_file", {"path": "note", "content": "x"}, "done"),
        ("read_file", {"path": "missing"}, "failed"),
    ],
)
async def test_what_runs_unasked_closes_too(world, tool, arguments, outcome):
    world.model.script(Step(calls=[(tool, arguments)]))
    await world.chat.say(world.owner, "Go")
    (result,), (decision,) = await results(world), world.audit(outcome="allowed")
    assert (result.outcome, result.details["decision"]) == (outcome, decision.id)


async def test_a_stopped_command_says_so(world):
    await world.chat.say(world.owner, "run: touch up; sleep 100")
    await until((world.workspace / "up").exists)
    await world.chat.say(world.owner, "/stop")
    assert [each.outcome for each in await results(world)] == ["stopped"]


@pytest.mark.slow
async def test_only_a_crash_makes_a_result_unknown(home):
    async with make_world(home, "telegram") as world:
        await world.spawn()
        await world.chat.say(world.owner, "run: touch up; sleep 100")
        await until((world.workspace / "up").exists)
        await world.cli("chat", "-q", "!true")  # Another gateway, on the same store.
        assert [each.outcome for each in world.audit(event="result")] == ["exited"]
        await world.kill()
        await world.start()
        _, lost = await results(world, 2)
        assert (lost.outcome, lost.subject) == ("unknown", "touch up; sleep 100")
        listed = (await world.cli("audit", "list")).stdout
        assert f"(decision {lost.details['decision']})" in listed and "(exit 0, " in listed
