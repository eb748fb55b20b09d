import asyncio
import json
import os
import sys

import pytest

from gateway.services import checkpoint_upkeep, doctor
from sandbox.checkpoints import service
from sandbox.checkpoints.engine import Engine
from sandbox.checkpoints.scopes import limits_for
from tests.checkpoints.chatting import ON, confirm, said, text_of, undo
from tests.checkpoints.mistakes import MISTAKES, PROJECT
from tests.checkpoints.support import Place, fill, tree
from tests.console.support import signed_in
from tests.gateway import test_cron as cron
from tests.harness import PLATFORMS, make_world
from tests.standins.model import Step, run
from tests.support import program, until


@pytest.fixture
async def world(home):
    async with make_world(home, "telegram", **ON) as world:
        fill(world.workspace, PROJECT)
        world.before = tree(world.workspace)
        yield world


@pytest.mark.slow
@pytest.mark.parametrize("killed", [False, True])
async def test_each_of_six_mistakes_is_undone_with_the_button(world, killed):
    program("npm")
    await world.spawn()
    made = []
    for mistake, closing in MISTAKES.items():
        before = tree(world.workspace)
        answer, line = await said(world, mistake)
        assert line.text.startswith(closing) and tree(world.workspace) != before, answer.text
        made.append((line, before))
    if killed:
        await world.kill()
        await world.spawn()
    for line, before in reversed(made):
        assert "Rolled back" in (await undo(world, line))[1]
        assert tree(world.workspace) == before
    assert tree(world.workspace) == world.before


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


async def test_a_turn_that_only_talks_costs_nothing_and_one_that_only_adds_says_nothing(world):
    await world.start()
    await said(world, "hello")
    await said(world, 'tool: read_file {"path": "report.md"}')
    assert not world.home.checkpoints.exists()
    assert len(await said(world, "run: touch new")) == 1
    assert "added new" in await text_of(world, "/changes")


async def test_a_rollback_is_audited_told_to_the_model_and_can_be_rolled_back(world):
    await world.start()
    await said(world, "run: rm -f *.csv; cp .env.example .env")
    after = tree(world.workspace)
    changes = await text_of(world, "/changes 1")
    assert "deleted january.csv" in changes and "-1,10" in changes and "swordfish" not in changes

    await world.chat.say(world.owner, "/rollback 1 january.csv")
    assert "february" not in (await confirm(world))[0]
    assert sorted(path.name for path in world.workspace.glob("*.csv")) == ["january.csv"]
    assert world.audit(event="decision")[-1].subject.startswith("roll back turn 1 in /")
    assert [entry.outcome for entry in world.audit(event="rollback")] == ["restored"]
    for _ in range(2):
        await said(world, "and now?")
        assert json.dumps(world.model.requests[-1]).count("bring back january.csv") == 1

    await world.chat.say(world.owner, "/rollback")
    assert "Rollback of turn 1" in (await confirm(world))[0]
    assert tree(world.workspace) == after
    assert "no record of turn 9" in await text_of(world, "/rollback 9")
    assert "did not change that path" in await text_of(world, "/rollback 1 ../.gatehouse/.env")


async def test_cancel_and_the_operators_deny_rule_change_nothing(world):
    await world.start()
    line = (await said(world, "!rm -f *.csv"))[-1]
    await world.chat.press(world.owner, line, "undo")
    await world.chat.press(world.owner, await world.card(world.owner, "Roll this back?"), "cancel")
    await world.idle()
    world.configure(approvals={"deny": ["roll back *"], "destructive_slash_confirm": False})
    await until(lambda: world.gateway.source.current.approvals.deny)
    assert "Not rolled back" in await text_of(world, "/rollback")
    assert not list(world.workspace.glob("*.csv"))


async def test_a_card_that_outlives_a_restart_rolls_back_what_it_showed(world):
    await world.start()
    await said(world, "!rm -f january.csv")
    await world.chat.say(world.owner, "/rollback")
    await world.card(world.owner, "january.csv")
    await world.stop()
    other = Place(world.workspace.parent, store=world.home.checkpoints)
    with other.turn():
        (world.workspace / "february.csv").unlink()
    await world.start()
    await confirm(world)
    assert [path.name for path in world.workspace.glob("*.csv")] == ["january.csv"]


async def test_the_gateway_finishes_a_rollback_that_a_crash_cut_short(world):
    place = Place(world.workspace.parent, store=world.home.checkpoints)
    with place.turn():
        fill(world.workspace, dict.fromkeys(PROJECT, "spoilt"))
    code = f"place = Place({str(place.folder)!r}, store={str(place.store)!r})\n"
    assert place.in_child(code + "die_at(3, ['os.rename']); place.undo()").returncode == -9
    await world.start()
    await until(lambda: world.audit(event="rollback"))
    assert tree(world.workspace) == world.before


@pytest.mark.parametrize("how", ["stop", pytest.param("kill", marks=pytest.mark.slow)])
async def test_a_turn_that_is_cut_off_in_a_command_still_offers_undo(world, how):
    await (world.start() if how == "stop" else world.spawn())
    await world.chat.say(world.owner, "run: rm -f *.csv; sleep 100")
    await until(lambda: not list(world.workspace.glob("*.csv")))
    if how == "stop":
        await world.chat.say(world.owner, "/stop")
    else:
        await world.kill()
        await world.spawn()
    await undo(world, await world.card(world.owner, "Deleted 2 files", label="undo"))
    assert tree(world.workspace) == world.before


async def test_edits_while_a_card_waits_and_after_the_turn_survive_undo(world):
    await world.start()
    await world.chat.say(world.owner, "run: echo x > report.md; rm -f *.csv\nhost: rm -r photos")
    card = await world.card(world.owner, "rm -r photos")
    fill(world.workspace, {"thesis.tex": "mine"})
    await world.chat.press(world.owner, card, "once")
    line = await world.card(world.owner, "Changed 1 file, deleted 3", label="undo")
    fill(world.workspace, {"report.md": "mine"})
    assert "report.md: it has changed since" in (await undo(world, line))[1]
    now = tree(world.workspace)
    assert [name for name in world.before if now[name] != world.before[name]] == [
        *("report.md", "thesis.tex")
    ]


async def test_two_owners_at_once_each_undo_their_own_turn(world):
    world.configure(gateway={"owners": [f"telegram:{n}" for n in (world.owner, world.other)]})
    await world.start()
    await world.chat.say(world.owner, "!rm -f january.csv; until [ -e go ]; do sleep .05; done")
    await until(lambda: not (world.workspace / "january.csv").exists())
    await world.chat.say(world.other, "!rm -f february.csv")
    second = await world.card(world.other, "Deleted 1 file", label="undo")
    (world.workspace / "go").touch()
    first = await world.card(world.owner, "1 more changed while another turn", label="undo")
    assert "february.csv: another turn" in (await undo(world, first))[1]
    assert not (world.workspace / "february.csv").exists()
    await undo(world, second, world.other)
    assert tree(world.workspace) == world.before


async def test_a_user_reaches_only_their_own_workspace(world):
    await world.start()
    await world.chat.say(world.owner, "!rm -f *.csv", chat=world.chat.group, mention=True)
    line = await world.card(world.chat.group, "Deleted 2 files", label="undo")
    await world.chat.press(world.user, line, "undo")
    await world.chat.sees(world.chat.group, "no record of that turn")
    for text in ("/changes", "/changes 1", f"/rollback 1 {world.workspace}"):
        assert "csv" not in await text_of(world, text, world.user)
    await said(world, "!echo mine > a", world.user)
    await undo(world, (await said(world, "!rm -f a", world.user))[-1], world.user)
    assert "mine" in await text_of(world, "!cat a", world.user)
    assert not list(world.workspace.glob("*.csv"))


async def test_a_background_commands_changes_are_announced_when_it_ends(world):
    await world.start()
    command = "until [ -e go ]; do sleep .05; done; rm -f go *.csv"
    world.model.script(run(command, background=True), Step("started"))
    await said(world, "start it")
    (world.workspace / "go").touch()
    await undo(world, await world.card(world.owner, "Deleted 2 files", label="undo"))
    assert tree(world.workspace) == world.before


async def test_a_scheduled_jobs_changes_follow_its_answer(world):
    await world.start()
    await cron.fire(world, cron.add(world, "run: rm -f *.csv"))
    answer, line = world.chat.history(world.owner)[-2:]
    assert "exit 0" in answer.text
    await undo(world, line)
    assert tree(world.workspace) == world.before


@pytest.mark.slow
async def test_what_an_outside_agent_does_unasked_can_be_undone(world):
    script = os.path.join(os.path.dirname(__file__), "../standins/acp_agent.py")
    acp = {"command": sys.executable, "args": ["-I", os.path.normpath(script)]}
    world.configure(agent={"kind": "acp", "acp": acp})
    await world.start()
    await undo(world, (await said(world, "sh: rm -f *.csv"))[-1])
    assert tree(world.workspace) == world.before
    assert "'bring', 'back', 'january.csv'" in await text_of(world, "recall")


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


@pytest.mark.slow
@pytest.mark.parametrize("persistent", [True, False])
async def test_a_container_is_covered_if_its_workspace_is_a_folder_here(
    world, tmp_path, persistent
):
    from tests.standins.docker import docker_engine

    path = os.pathsep.join([os.path.dirname(program("docker")), os.defpath])
    async with docker_engine(tmp_path / "engine") as engine:
        world.configure(terminal={"backend": "docker", "container_persistent": persistent})
        await world.spawn(PATH=path, **engine.env)
        status = await text_of(world, "/status", world.user)
        assert ("Undo: on" if persistent else "not a folder of this machine") in status
        await said(world, "!echo mine > a", world.user)
        *_, line = await said(world, 'tool: patch {"path": "a", "delete": true}', world.user)
        assert bool(line.buttons) == persistent and "ERROR" not in line.text
        if persistent:
            await undo(world, line, world.user)
            assert "mine" in await text_of(world, "!cat a", world.user)
        await world.stop()


async def test_a_fault_is_said_in_chat_status_and_doctor_until_it_is_mended(world):
    fill(world.home.checkpoints, {"store.db": os.urandom(9000)})
    await world.start()
    line = (await said(world, "!rm -f january.csv"))[-1]
    assert "may not all be undoable" in line.text and "purge" in line.text and not line.buttons
    status = await text_of(world, "/status")
    assert "Undo: not working" in status and "damaged" in status
    assert doctor.checkpoints.examine(world.home, world.gateway.source.current).state == "failure"

    assert (await world.cli("checkpoints", "purge", "--yes")).returncode == 0
    assert (await said(world, "!rm -f february.csv"))[-1].buttons
    assert "Undo: on" in await text_of(world, "/status")
    assert doctor.checkpoints.examine(world.home, world.gateway.source.current).state == "ok"


async def test_a_long_first_checkpoint_holds_up_no_command_and_does_not_pass_for_cover(
    world, monkeypatch
):
    monkeypatch.setattr(service, "FIRST_WAIT_SECONDS", 0.05)
    await world.start()
    checkpoints = world.gateway.backends.checkpoints
    scope = await checkpoints.scope(world.workspace)
    engine = Engine(checkpoints.folder, limits_for(world.gateway.source.current))
    with engine._working_in(scope):  # As a scan that takes its time does.
        line = (await said(world, "!rm -f january.csv"))[-1]
        assert "still being taken" in line.text and not line.buttons
        assert "Undo: not ready" in await text_of(world, "/status")
    monkeypatch.undo()
    await until(lambda: not checkpoints.is_behind(scope.workspace))


async def test_a_large_workspace_is_scanned_when_the_gateway_starts(world, monkeypatch):
    monkeypatch.setattr(checkpoint_upkeep, "SMALL_FILES", 3)
    await world.start()
    await until(lambda: world.gateway.backends.checkpoints._scanned)
    assert (await world.gateway.backends.checkpoints.ask(Engine.verify)) == 0


async def test_switched_off_nothing_is_kept_and_status_says_so(world):
    world.configure(checkpoints={"enabled": False})
    await world.start()
    assert len(await said(world, "!rm -f *.csv")) == 1
    assert "checkpoints.enabled is false" in await text_of(world, "/rollback")
    assert "Undo: off" in await text_of(world, "/status") and not world.home.checkpoints.exists()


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
