import json
import time

import pytest

from core.config.source import load
from core.database import reading, transaction
from core.people import Chat, Person, Role
from core.replies import Reply
from gateway.services.cron import jobs, schedule, scheduler, status
from gateway.services.cron.manage import Fields, Manager
from gateway.services.runs import attempts, runner
from tests.harness import make_world
from tests.standins.model import Step
from tests.support import cli, until


def add(world, prompt, user=None, schedule="every 1h", **fields):
    """A job as `user` would have made it in their DM."""
    user = user or world.owner
    role = Role.OWNER if user == world.owner else Role.USER
    who = Person("telegram", user), role, Chat("telegram", user)
    with transaction(world.home) as db:
        manager = Manager(db, load(world.home), time.time(), *who)
        return manager.add(Fields(schedule=schedule, prompt=prompt, **fields)).id


def stored(world, id):
    with reading(world.home) as db:
        return jobs.get(db, id)


def make_due(world, id, ago=1):
    with transaction(world.home) as db:
        job = jobs.get(db, id)
        job.due = time.time() - ago
        jobs.save(db, job)


def outcomes(world, id):
    return [each for (each,) in world.query("SELECT outcome FROM runs WHERE source = ?", id)]


async def ended(world, id, count):
    await until(lambda: len(list(filter(None, outcomes(world, id)))) == count, lambda: world.output)
    await world.idle()
    return outcomes(world, id)[-1]


async def fire(world, id):
    count = len(outcomes(world, id)) + 1
    make_due(world, id)
    return await ended(world, id, count)


async def say(world, user, text, **where):
    chat = where.get("chat", user)
    before = len(world.chat.history(chat))
    await world.chat.say(user, text, **where)
    await until(lambda: len(world.chat.history(chat)) > before)
    await world.idle()
    return "\n".join(message.text for message in world.chat.history(chat)[before:])


def tool(**arguments):
    return f"tool: cronjob {json.dumps(arguments)}"


async def test_a_job_made_by_the_model_is_announced_and_delivers_to_its_own_chat(world):
    said = await say(world, world.user, tool(action="create", schedule="in 1s", prompt="water"))
    assert "⏰ Scheduled job" in said
    await say(world, world.other, "hello")
    await world.chat.sees(world.user, "echo: water")
    assert "water" not in world.chat.screen(world.other) + world.chat.screen(world.owner)
    assert "completed" in await say(world, world.user, "/cron")


async def test_the_slash_command_manages_a_job_without_a_model(world):
    assert "Scheduled" in await say(world, world.user, "/cron add “0 9 * * *” ../../x")
    assert "CE" in await say(world, world.user, "/cron edit ../../x timezone Europe/Berlin")
    assert "paused" in await say(world, world.user, "/cron pause ../../x")
    assert "next" in await say(world, world.user, "/cron resume ../../x")
    assert "Bad hour" in await say(world, world.user, "/cron add 0 99 * * * | hi")
    assert "has passed" in await say(world, world.user, "/cron add 2020-01-01 09:00 | hi")
    assert "Removed" in await say(world, world.user, "/cron remove ../../x")
    assert "no jobs" in await say(world, world.user, "/cron list")
    assert not world.model.requests


async def test_nobody_but_an_owner_reaches_anothers_job_or_chat(world):
    id = add(world, "my diary", world.user)
    for text in ("/cron", f"/cron show {id}", f"/cron remove {id}", tool(action="list")):
        assert "diary" not in await say(world, world.other, text)
    assert "no job" in await say(world, world.other, tool(action="run", job_id=id))
    assert "diary" in await say(world, world.owner, "/cron")
    assert "diary" not in await say(world, world.owner, "/cron", chat=world.chat.group)
    for target in (f"telegram:{world.other}", "owners"):
        order = tool(action="create", schedule="1h", prompt="x", deliver=target)
        assert "Only an owner" in await say(world, world.user, order)
    assert world.query("SELECT id FROM jobs") == [(id,)]


async def test_a_guest_cannot_schedule(world):
    world.configure(platforms={"telegram": {"allow_all_users": True}})
    assert "listed by id" in await say(world, world.stranger, "/cron add 1h | x")


async def test_a_blocked_job_tells_once_and_its_grant_is_exact_and_voided_by_an_edit(world):
    deed = world.job()
    id, twin = (add(world, f"run: {deed.command}", world.owner) for _ in range(2))
    await say(world, world.owner, "/yolo on")
    assert [await fire(world, id), await fire(world, id)] == ["blocked", "blocked"]
    assert world.chat.screen(world.owner).count("was blocked") == 1
    offer = await world.card(world.owner, deed.command, label="grant")
    await world.chat.press(world.user, offer, "grant")
    await until(lambda: world.chat.toasts)
    assert await fire(world, id) == "blocked"
    assert deed.runs == 0

    await world.chat.press(world.owner, offer, "grant")
    await world.chat.sees(world.owner, "Granted to job")
    assert (await fire(world, twin), await fire(world, id), deed.runs) == ("blocked", "ok", 1)
    world.model.script(Step(calls=[("terminal", {"command": deed.command, "host": True})]))
    assert await fire(world, id) == "blocked"
    assert f"granted by telegram:{world.owner}" in await say(world, world.owner, f"/cron show {id}")

    await say(world, world.owner, f"/cron edit {id} name tidy")
    await world.chat.press(world.owner, offer, "grant")
    await until(lambda: any("edited" in text for _, text in world.chat.toasts))
    await say(world, world.owner, "/cron run tidy")
    await until(lambda: outcomes(world, id)[-1] == "blocked")
    assert deed.runs == 1


@pytest.mark.parametrize("how", ["/cron revoke", "/revoke", "demote"])
async def test_a_grant_ends_when_revoked_or_when_its_giver_stops_being_an_owner(world, how):
    id = add(world, "run: rm -r nothing", world.user)
    await fire(world, id)
    assert "An owner can grant it" in world.chat.screen(world.user)
    [(entry,)] = world.query("SELECT id FROM job_grants")
    assert "Only an owner" in await say(world, world.user, f"/cron grant {entry}")
    await say(world, world.owner, f"/cron grant {entry}")
    assert await fire(world, id) == "ok"
    assert f"{entry}, job {id}" in await say(world, world.owner, "/grants")
    assert "Nothing has been granted" in await say(world, world.user, "/grants")
    if how != "demote":
        await say(world, world.owner, f"{how} {entry}")
    else:
        world.configure(gateway={"owners": [f"telegram:{world.other}"]})
    assert await fire(world, id) == "blocked"


async def test_approve_mode_is_no_way_round_the_gate(world):
    world.configure(approvals={"cron_mode": "approve"})
    deed = world.job()
    assert await fire(world, add(world, f"run: {deed.command}")) == "ok"
    assert deed.runs == 1
    assert await fire(world, add(world, "host: echo hello", world.user)) == "blocked"
    for command in ("gateway restart --help-me", "cron add 1h x"):
        # No such program is on the path of these tests.
        assert await fire(world, add(world, f"run: /nowhere/gatehouse {command}")) == "blocked"
    breeder = add(world, tool(action="create", schedule="1h", prompt="x"))
    await fire(world, breeder)
    assert "There is no tool" in stored(world, breeder).last_output

    await world.chat.say(world.owner, tool(action="create", schedule="1h", prompt="sneaky"))
    await world.chat.press(world.owner, await world.card(world.owner, "sneaky"), "deny")
    await world.chat.sees(world.owner, "said no")
    assert len(world.query("SELECT 1 FROM jobs")) == 5


async def test_silence_sends_nothing_and_each_run_starts_afresh(world):
    id = add(world, "check", repeat=2)
    world.model.script("[SILENT]")
    assert await fire(world, id) == "silent"
    assert not world.chat.messages
    assert await fire(world, id) == "ok"
    assert [each["role"] for each in world.model.requests[-1]["messages"]] == ["system", "user"]
    assert stored(world, id).state == "completed"


@pytest.mark.parametrize(
    ("text", "silent"),
    [
        (" **[silent]**\n", True),
        ("All well.\n[SILENT]", True),
        ("The disk is full, so I did not answer [SILENT]", False),
    ],
)
def test_only_the_marker_itself_silences(text, silent):
    assert attempts.is_silent(Reply.markdown(text)) is silent


async def test_runs_never_overlap_and_only_so_many_go_at_once(world):
    ids = [add(world, f"slow {n}") for n in range(runner.MAX_RUNNING + 1)]
    world.model.hold()
    for id in ids:
        make_due(world, id)
    await until(lambda: world.model.held == runner.MAX_RUNNING)
    make_due(world, ids[0])
    await until(lambda: stored(world, ids[0]).due > time.time())
    assert "already" in await say(world, world.owner, f"/cron run {ids[0]}")
    assert len(world.model.requests) == runner.MAX_RUNNING
    world.model.release()
    for id in ids:
        assert await ended(world, id, 1) == "ok"
    assert len(world.model.requests) == len(ids)


async def test_a_failing_job_backs_off_pauses_and_tells_once(world):
    id, waits = add(world, "x", schedule="every 1m"), []
    world.model.answer = lambda _: 401
    for _ in scheduler.BACKOFF:
        assert await fire(world, id) == "failed"
        waits.append(stored(world, id).due - stored(world, id).last_run_at)
    assert waits == pytest.approx(scheduler.BACKOFF)
    assert not world.chat.messages
    await fire(world, id)
    [notice] = world.chat.messages
    assert "paused after 5 failures" in notice.text
    with reading(world.home) as db:
        [seen] = status.statuses(db, load(world.home))
    assert (seen.state, seen.next_run_at, seen.failures) == ("paused", None, 5)


async def test_a_one_off_that_failed_after_acting_is_reported_and_not_repeated(world):
    id = add(world, "x", schedule="in 1h")
    with transaction(world.home) as db:
        job = jobs.get(db, id)
        job.schedule = type(job.schedule)("once", at=time.time() - 1)
        jobs.save(db, job)
    world.model.script(Step(calls=[("terminal", {"command": "true"})]), 401)
    assert await fire(world, id) == "failed"
    assert "part of the way" in world.chat.screen(world.owner)
    assert stored(world, id).state == "completed"


async def test_revoking_the_creator_stops_the_job_its_run_and_its_card(world):
    world.configure(approvals={"cron_mode": "ask"})
    id = add(world, "run: rm -r nothing", world.user)
    make_due(world, id)
    card = await world.card(world.owner, id)
    assert not any("session" in label for label in card.buttons)
    world.configure(platforms={"telegram": {"allow_from": [world.owner]}})
    await world.chat.sees(world.owner, "Cancelled")
    await world.chat.sees(world.owner, "creator lost access")
    assert (outcomes(world, id), stored(world, id).state) == (["cancelled"], "paused")
    assert "no longer has access" in await say(world, world.owner, f"/cron resume {id}")
    assert not world.chat.history(world.user)


@pytest.mark.slow
async def test_a_missed_run_happens_once_and_survives_sigkill_at_its_card(home):
    async with make_world(home, "telegram", approvals={"cron_mode": "ask"}) as world:
        deed = world.job()
        done = await world.cli("cron", "add", "every 5m", f"run: {deed.command}", "--name", "tidy")
        assert "No gateway is running" in done.stderr
        [(id,)] = world.query("SELECT id FROM jobs")
        make_due(world, id, ago=86400)
        await world.spawn()
        card = await world.card(world.owner, "(tidy)")
        await world.kill()
        await world.start()
        await world.chat.press(world.stranger, card, "once")
        await world.chat.press(world.owner, card, "once")
        assert await ended(world, id, 1) == "ok"
        assert (deed.runs, world.chat.screen(world.owner).count("⏰ tidy")) == (1, 1)
        [approval] = world.audit(outcome="approved")
        assert f"telegram:{world.owner}" in approval.details["by"]
        [listed] = json.loads((await world.cli("cron", "list", "--json")).stdout)
        assert listed["last_outcome"] == "ok"
        assert 0 < listed["next_run_at"] - time.time() <= 300


async def test_a_run_that_keeps_taking_the_gateway_down_is_set_aside(home):
    async with make_world(home, "telegram") as world:
        id = add(world, "x")
        with transaction(home) as db:
            manager = Manager(db, load(home), time.time())
            manager.run(manager.find(id))
            db.execute("UPDATE runs SET crashes = ?", (attempts.MAX_CRASHES,))
        await world.start()
        await world.chat.sees(world.owner, "kept going down")
        assert not world.model.requests


async def test_a_clean_stop_leaves_a_run_for_the_next_start(world):
    id = add(world, "patience")
    world.model.hold()
    make_due(world, id)
    await until(lambda: world.model.held)
    await world.stop()
    assert world.query("SELECT outcome, crashes FROM runs") == [(None, 0)]
    world.model.release()
    await world.start()
    await world.chat.sees(world.owner, "echo: patience")


@pytest.mark.slow
async def test_a_command_cut_off_by_sigkill_is_not_run_again(home):
    async with make_world(home, "telegram") as world:
        id, marker = add(world, "run: echo x >> marker; sleep 20"), world.workspace / "marker"
        make_due(world, id)
        await world.spawn()
        await until(lambda: marker.exists() and marker.read_text())
        await world.kill()
        await world.start()
        await world.chat.sees(world.owner, "may or may not have finished")
        assert (marker.read_text(), len(outcomes(world, id))) == ("x\n", 1)


@pytest.mark.parametrize("platform", ["discord", "slack"])
async def test_a_job_is_made_and_granted_on_other_platforms(home, platform):
    async with make_world(home, platform) as world:
        await world.start()
        deed = world.job()
        await world.chat.say(world.owner, f"/cron add in 1s | run: {deed.command}")
        offer = await world.card(world.owner, "was blocked", label="grant")
        await world.chat.press(world.owner, offer, "grant")
        await world.chat.sees(world.owner, "Granted to job")
        [(id,)] = world.query("SELECT id FROM jobs")
        await world.chat.say(world.owner, f"/cron run {id}")
        await until(lambda: deed.runs == 1)


async def test_a_jobs_skills_come_before_its_prompt_and_a_missing_one_fails_the_run(world):
    id = add(world, "the order", skills=("tides",))
    assert await fire(world, id) == "failed"
    assert "tides" in stored(world, id).last_output
    folder = world.home.path / "skills" / "tides"
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: tides\ndescription: Tides\n---\nAsk the moon.\n")
    assert await fire(world, id) == "ok"
    output = stored(world, id).last_output
    assert output.index("Ask the moon.") < output.index("the order")


def test_the_command_line_says_at_once_what_a_job_will_lack(home):
    done = cli(home, "cron", "add", "every 2h", "- check the disk", "--skill", "nope")
    assert done.returncode == 0 and "- check the disk" in done.stdout
    assert "no skill 'nope'" in done.stderr and "no owner" in done.stderr
    assert "warning" not in cli(home, "cron", "add", "every 2h", "x", "--deliver", "local").stderr


async def test_a_new_zone_keeps_the_time_on_the_clock(world):
    once = add(world, "x", schedule="2060-01-31 09:00", timezone="UTC")
    said = await say(world, world.owner, f"/cron edit {once} timezone America/New_York")
    assert "next 2060-01-31 09:00:00 EST" in said


@pytest.mark.parametrize("limit", [{"schedule": "in 1s"}, {"repeat": 1}])
async def test_pausing_a_job_during_its_last_run_pauses_it(world, limit):
    world.model.hold()
    id = add(world, "water", **limit)
    if "repeat" in limit:
        make_due(world, id)
    await until(lambda: world.model.held)
    assert "paused by" in await say(world, world.owner, f"/cron pause {id}")
    world.model.release()
    assert "next" in await say(world, world.owner, f"/cron resume {id}")


@pytest.mark.parametrize("acted", [False, True])
async def test_an_edit_keeps_a_running_one_off_due_unless_it_has_acted(world, acted):
    world.configure(approvals={"cron_mode": "ask"})
    commands = ["touch begun"] * acted + [world.job().command]
    world.model.script(Step(calls=[("terminal", {"command": each}) for each in commands]))
    id = add(world, "x", schedule="in 1s")
    await world.card(world.owner)
    await say(world, world.owner, f"/cron edit {id} prompt water")
    if not acted:
        await world.chat.sees(world.owner, "echo: water")
    assert stored(world, id).state == "completed"
    assert outcomes(world, id) == ["cancelled"] + ["ok"] * (not acted)


async def test_only_a_new_schedule_starts_a_completed_job_again(world):
    id = add(world, "water", repeat=1)
    await fire(world, id)
    assert "completed" in await say(world, world.owner, f"/cron edit {id} timezone Asia/Tokyo")
    assert "next" in await say(world, world.owner, f"/cron edit {id} schedule in 1h")


async def test_the_origin_of_a_job_that_no_chat_made_is_the_owners(world):
    await world.cli("cron", "add", "every 1h", "water", "--deliver", "origin")
    [(id,)] = world.query("SELECT id FROM jobs")
    await fire(world, id)
    assert "echo: water" in world.chat.screen(world.owner)


async def test_a_completed_job_cannot_be_started_again_past_the_limit(world, monkeypatch):
    monkeypatch.setattr("gateway.services.cron.manage.MAX_JOBS_FOR_A_USER", 1)
    id = add(world, "water", world.user, repeat=1)
    await fire(world, id)
    add(world, "feed", world.user)
    assert "the limit" in await say(world, world.user, f"/cron edit {id} schedule every 1h")


async def test_a_one_off_job_that_loses_its_creator_is_kept_and_reported(world):
    world.configure(approvals={"cron_mode": "ask"})
    id = add(world, "run: rm -r nothing", world.user, schedule="in 1h")
    with transaction(world.home) as db:
        job = jobs.get(db, id)
        job.schedule = schedule.parse("in 1m", "UTC", time.time() - 120)
        jobs.save(db, job)
    make_due(world, id)
    await world.card(world.owner, id)
    assert stored(world, id).state == "completed"
    world.configure(platforms={"telegram": {"allow_from": [world.owner]}})
    await world.chat.sees(world.owner, "creator lost access")
    await world.idle()
    assert (outcomes(world, id), stored(world, id).state) == (["cancelled"], "paused")
    assert world.chat.screen(world.owner).count("creator lost access") == 1


async def test_a_run_that_a_change_of_role_stops_is_reported(world):
    world.configure(approvals={"cron_mode": "ask"})
    id = add(world, "run: rm -r nothing")
    make_due(world, id)
    await world.card(world.owner, id)
    world.configure(gateway={"owners": [f"telegram:{world.other}"]})
    await world.chat.sees(world.owner, f"To run it again: /cron run {id}")
    assert (outcomes(world, id), stored(world, id).state) == (["cancelled"], "scheduled")


def test_a_job_added_in_the_terminal_says_that_it_needs_a_gateway(home):
    said = cli(home, "chat", input="/cron add every 1h | hello\n/cron list\n/cron add\n").stdout
    assert said.count("No gateway is running") == 1
