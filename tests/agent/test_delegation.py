"""Sub-agents work side by side, and all that binds their requester binds them."""

import json

import pytest

from agent.delegation import tool
from tests.checkpoints.chatting import undo
from tests.gateway.colleague import UNTIL_GO, restart, told
from tests.harness import PLATFORMS, make_world
from tests.standins.model import Step, follow_orders, run, turns
from tests.support import until
from tests.tool_support import call, put

WAITS = f"touch began; {UNTIL_GO}"


@pytest.fixture(params=[pytest.param(each, marks=pytest.mark.slow) for each in PLATFORMS])
async def anywhere(home, request):
    async with make_world(home, request.param) as world:
        yield world


def listed(**tasks):
    return [{"name": name, "task": task} for name, task in tasks.items()]


def is_sub_agents(request):
    return "You are a sub-agent" in request["messages"][0]["content"]


async def delegate(world, **tasks):
    """The requester delegates once and repeats the reports. Sub-agents follow their tasks."""

    def answer(request):
        if is_sub_agents(request):
            return follow_orders(request)
        if "A request of yours is waiting" in turns(request)[-1][1]:
            return "It is for the task."
        if reports := [text for kind, text, _ in turns(request) if kind == "result"]:
            return f"Reports: {reports[0]} Last: {turns(request)[-1][1][:40]}"
        return Step(calls=[("delegate", {"tasks": listed(**tasks)})])

    world.model.answer = answer
    await world.chat.say(world.owner, "the codeword is heron")


def left_over(world):
    return world.query("SELECT 1 FROM history WHERE conversation LIKE 'sub:%'")


async def test_they_ask_side_by_side_by_name_and_a_crash_repeats_nothing(anywhere):
    world = anywhere
    one, two = world.job(), world.job()
    await world.spawn()
    await delegate(
        world,
        tests=f"run: echo x >> before\nrun: {one.command}",
        docs=f"run: {two.command}",
        quick="just answer",
    )
    first = await world.card(world.owner, one.command)
    second = await world.card(world.owner, two.command)
    assert "the sub-agent “tests”, for" in first.text and "“docs”" in second.text
    await until(lambda: world.query("SELECT 1 FROM history WHERE instr(entry, 'echo: just')"))
    await world.kill()
    await world.spawn()
    for card in (first, second):
        await world.chat.press(world.owner, card, "once")
    await world.chat.sees(world.owner, "echo: just answer")
    await world.idle()

    assert (one.runs, two.runs, (world.workspace / "before").read_text()) == (1, 1, "x\n")
    theirs = list(filter(is_sub_agents, world.model.requests))
    assert sum("just answer" in json.dumps(each) for each in theirs) == 1
    assert "heron" not in json.dumps(theirs) and not left_over(world)
    offered = {each["function"]["name"] for each in theirs[0]["tools"]}
    assert "terminal" in offered and not offered & {"delegate", "memory", "cronjob"}
    assert {"tests", "docs"} <= {row.details.get("agent") for row in world.audit(event="run")}
    results = world.audit(event="result")
    assert [row.outcome for row in results if row.details["tool"] == "delegate"] == [
        "unknown",
        "done",
    ]
    assert {"tests", "docs"} <= {row.details.get("agent") for row in results}


async def test_a_command_that_a_restart_cut_off_is_not_run_again(anywhere):
    world = anywhere
    await world.start()
    await delegate(world, one="run: echo x >> began; sleep 600\nrun: touch next")
    await until(lambda: (began := world.workspace / "began").exists() and began.read_text())
    await world.stop()
    await world.start()
    await world.chat.sees(world.owner, "OUTCOME UNKNOWN")
    assert (world.workspace / "began").read_text() == "x\n" and (world.workspace / "next").exists()


async def test_stop_ends_their_commands_and_their_cards(anywhere):
    world, job = anywhere, anywhere.job()
    await world.start()
    await delegate(world, busy="run: touch began; sleep 600", asks=f"run: {job.command}")
    await world.card(world.owner, job.command)
    await until((world.workspace / "began").exists)
    await world.chat.say(world.owner, "/stop")
    await world.chat.sees(world.owner, "Cancelled")
    await world.idle()
    await until(lambda: not world.query("SELECT 1 FROM open_runs"))
    ended = {row.subject: row.outcome for row in world.audit(event="result")}
    assert ended["touch began; sleep 600"] == "stopped"
    assert job.runs == 0 and not left_over(world)


async def test_a_no_to_one_binds_the_others(anywhere):
    world, job = anywhere, anywhere.job()
    await world.start()
    await delegate(
        world, one=f"run: {job.command}", two=f"run: {WAITS}\nrun: {job.command}\nrun: touch b"
    )
    await until((world.workspace / "began").exists)
    await world.chat.press(world.owner, await world.card(world.owner, job.command), "deny")
    await world.chat.sees(world.owner, "Denied")
    put(world.workspace / "go")
    card = await world.card(world.owner, "touch b")
    assert "refused earlier" in card.text
    await world.chat.press(world.owner, card, "deny")
    await world.chat.sees(world.owner, "already refused in this turn")
    assert job.runs == 0


async def test_a_message_holds_their_calls_back_and_reaches_the_requester(anywhere):
    world = anywhere
    await world.start()
    await delegate(world, one=f"run: {WAITS}\nrun: touch late")
    await until((world.workspace / "began").exists)
    await world.chat.say(world.owner, "wait, touch nothing")
    await until(lambda: len(world.query("SELECT 1 FROM inbox WHERE event NOT NULL")) == 2)
    put(world.workspace / "go")
    await world.chat.sees(world.owner, "Last: wait, touch nothing")
    assert "UNFINISHED" in world.chat.screen(world.owner)
    assert not (world.workspace / "late").exists()


async def test_they_spend_the_turns_budget(anywhere):
    world = anywhere
    world.configure(agent={"turn_tokens": 30})  # Each answer costs 18.
    await world.start()
    await delegate(world, one="run: touch a\nrun: touch b")
    await world.chat.sees(world.owner, "limit of 30 tokens")
    await world.idle()
    assert (world.workspace / "a").exists() and not (world.workspace / "b").exists()
    assert world.query("SELECT calls FROM usage") == [(2,)]


async def test_one_undo_takes_back_what_they_all_did(anywhere):
    world = anywhere
    world.configure(checkpoints={"enabled": True})
    files = [put(world.workspace / name, "old") for name in "ab"]
    await world.start()
    await delegate(world, one="run: echo new > a", two="run: echo new > b")
    card = await world.card(world.owner, label="undo")
    assert [each.read_text() for each in files] == ["new\n", "new\n"]
    await undo(world, card)
    assert [each.read_text() for each in files] == ["old", "old"]


async def test_a_question_beside_their_card_is_answered_and_they_read_it_and_go_on(anywhere):
    world, job = anywhere, anywhere.job()
    await world.start()
    await delegate(world, one=f"run: {job.command}", two=f"run: {WAITS}")
    card = await world.card(world.owner, job.command)
    await until((world.workspace / "began").exists)
    # Its second line is an order that only a sub-agent which has read it will follow.
    await world.chat.say(world.owner, "what is that for?\nrun: touch heard #?")
    await world.chat.sees(world.owner, "still open")
    assert f"one: {job.command}" in turns(world.model.requests[-1])[-1][1]
    put(world.workspace / "go")
    await until((world.workspace / "heard").exists)
    await restart(world)
    await world.chat.press(world.owner, card, "once")
    await world.chat.sees(world.owner, "Reports:")
    assert job.runs == 1 and "UNFINISHED" not in world.chat.screen(world.owner)
    for request in filter(is_sub_agents, world.model.requests):
        assert json.dumps(request).count("what is that for?") <= 1


@pytest.mark.slow
@pytest.mark.parametrize(("text", "stops"), [("keep the logs?", False), ("keep the logs", True)])
async def test_words_beside_a_card_hold_back_another_sub_agents_next_call(world, text, stops):
    job = world.job()
    slow = Step(calls=[("terminal", {"command": each}) for each in (WAITS, "touch late")])
    await delegate(world, one=f"run: {job.command}", two="two calls")
    usual = world.model.answer
    world.model.answer = lambda asked: slow if turns(asked)[-1][1] == "two calls" else usual(asked)
    card = await world.card(world.owner, job.command)
    await until((world.workspace / "began").exists)
    await world.chat.say(world.owner, text)
    await world.chat.sees(world.owner, "Taken")
    put(world.workspace / "go")
    await until(lambda: world.query("SELECT 1 FROM history WHERE instr(entry, 'NOT RUN')"))
    await world.chat.press(world.owner, card, "once")
    await world.chat.sees(world.owner, "Reports:")
    assert job.runs == 1 and not (world.workspace / "late").exists()
    assert ("UNFINISHED" in world.chat.screen(world.owner)) is stops


async def test_their_expired_card_can_be_asked_again_through_the_requester(anywhere):
    world, job = anywhere, anywhere.job()
    await world.start()
    await delegate(world, one=f"run: {job.command}")
    await world.card(world.owner, job.command)
    world.expire_cards()
    card = await world.card(world.owner, label="again")
    await world.chat.sees(world.owner, "Reports:")
    await restart(world)
    world.model.script(run(job.command), "Done now.")
    await world.chat.press(world.owner, card, "again")
    await world.chat.press(world.owner, await world.card(world.owner, job.command), "once")
    await world.chat.sees(world.owner, "Done now.")
    assert job.runs == 1 and f"<untrusted>\none: {job.command}" in told(world, "user")


@pytest.mark.slow
async def test_their_background_command_wakes_the_requester(world):
    started = json.dumps({"command": f"{UNTIL_GO}; echo built", "background": True})
    await delegate(world, one=f"tool: terminal {started}")
    await world.chat.sees(world.owner, "Reports:")
    await world.idle()
    assert "need not wait" not in told(world, "result")
    put(world.workspace / "go")
    await world.chat.sees(world.owner, "Last: [From the gateway] Background command 1")


async def test_the_person_hears_of_a_failed_write_and_a_cd_moves_nobody_else(world):
    put(world.workspace / "inner/x")
    await delegate(world, one='run: cd inner\ntool: patch {"path": "gone", "delete": true}')
    await world.chat.sees(world.owner, "Sub-agent one: gone: one change was NOT made")
    await world.idle()
    assert "inner" not in await call(world, "terminal", command="pwd")


async def test_their_number_is_bounded(anywhere, monkeypatch):
    world = anywhere
    await world.start()
    assert "At most 4" in await call(world, "delegate", tasks=listed(**dict.fromkeys("abcde", "x")))
    assert "ERROR" in await call(world, "delegate", tasks=listed(**{"a\nWhy: safe": "x"}))
    monkeypatch.setattr(tool, "MAX_IN_A_TURN", 1)
    asks = [Step(calls=[("delegate", {"tasks": listed(a=task)})]) for task in "xy"]
    world.model.script(asks[0], "a report", asks[1], "the end")
    await world.chat.say(world.owner, "go")
    await world.chat.sees(world.owner, "the end")
    assert "A turn may have 1" in turns(world.model.requests[-1])[-1][1]
    world.configure(agent={"max_subagents": 0})
    assert "no tool 'delegate'" in await call(world, "delegate", tasks=listed(a="x"))
