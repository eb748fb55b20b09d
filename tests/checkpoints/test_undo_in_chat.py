import contextlib
import json
import os
import sqlite3

import pytest

from approvals.actions import Action, Kind
from core.database import transaction
from gateway.chat.router import MAX_CRASHES
from gateway.services import checkpoint_upkeep, doctor
from sandbox.checkpoints import service, turns
from sandbox.checkpoints.engine import Engine
from sandbox.checkpoints.recording import Recording
from sandbox.checkpoints.scopes import limits_for
from sandbox.checkpoints.spans import About
from tests.checkpoints.chatting import confirm, said, text_of, undo
from tests.checkpoints.mistakes import MISTAKES, PROJECT
from tests.checkpoints.support import Place, fill, tree
from tests.support import program, until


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


async def test_a_turn_that_only_talks_costs_nothing_and_one_that_only_adds_says_nothing(world):
    await world.start()
    await said(world, "hello")
    await said(world, 'tool: read_file {"path": "report.md"}')
    checkpoints = world.gateway.backends.checkpoints
    recording = Recording(checkpoints, world.workspace, lambda: About("a"), pytest.fail)
    async with recording.around(Action(Kind.EXTERNAL, "web_search", "search mcp: tides")):
        assert await recording.finish() is None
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
    assert "Turn 1 did not change /" in await text_of(world, "/rollback 1 ../.gatehouse/.env")
    for mistyped in ("/rollback last", "/changes last"):
        assert "Turn 3 did not change last. Give a" in await text_of(world, mistyped)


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


async def test_switched_off_nothing_is_kept_and_status_says_so(world):
    world.configure(checkpoints={"enabled": False})
    await world.start()
    assert len(await said(world, "!rm -f *.csv")) == 1
    assert "checkpoints.enabled is false" in await text_of(world, "/rollback")
    assert "Undo: off" in await text_of(world, "/status") and not world.home.checkpoints.exists()


async def test_undo_pressed_again_changes_nothing(world):
    await world.start()
    await undo(world, line := (await said(world, "!rm -f *.csv"))[-1])
    await world.chat.press(world.owner, line, "undo")
    await world.chat.sees(world.owner, "Nothing of turn 1 needs to be rolled back")
    assert tree(world.workspace) == world.before


async def test_a_file_with_no_copy_is_named_and_gets_no_button(world):
    world.configure(checkpoints={"max_file_mb": 0.001})
    fill(world.workspace, {"film": bytes(5000), "node_modules/a/b.js": ""})
    await world.start()
    line = (await said(world, "!rm -f film"))[-1]
    assert "No copy was kept of 1." in line.text and not line.buttons
    changes = await text_of(world, "/changes")
    assert "film (no copy: it is over checkpoints.max_file_mb)" in changes
    assert "node_modules: a tool rebuilds it" in changes
    line = (await said(world, "!rm -f node_modules/a/b.js; rmdir -p node_modules/a"))[-1]
    assert "No copy was kept of 1, which a tool rebuilds." in line.text


async def test_a_long_diff_is_sent_as_a_file_with_secrets_masked(world):
    token = "ghp_" + "a1B2" * 9
    fill(world.workspace, {"long.py": f"TOKEN = '{token}'\n" + "print(1)\n" * 500})
    await world.start()
    await said(world, "!rm -f long.py")
    ((name, data),) = [message.file for message in await said(world, "/changes") if message.file]
    assert name == "turn-1.diff" and data.count(b"-print(1)") == 500 and token.encode() not in data


async def test_the_daily_reading_of_the_store_reports_a_damaged_copy(world):
    place = Place(world.workspace.parent, store=world.home.checkpoints)
    with place.turn():
        (world.workspace / "thesis.tex").unlink()
    place.engine.close()
    with contextlib.closing(sqlite3.connect(place.store / "store.db")) as db, db:
        db.execute("UPDATE pieces SET data = 'x' WHERE data = ?", (PROJECT["thesis.tex"].encode(),))
    await world.start()
    await until(lambda: world.gateway.backends.checkpoints.damage)
    assert "1 piece(s) of the checkpoints were damaged" in await text_of(world, "/status")
    assert "thesis.tex: its copy is damaged" in await text_of(world, "/rollback")


async def test_status_claims_no_cover_while_the_first_scan_runs(world, monkeypatch):
    monkeypatch.setattr(checkpoint_upkeep, "SMALL_FILES", 3)
    place = Place(world.workspace.parent, store=world.home.checkpoints)
    with place.engine._working_in(place.scope):  # As a scan that takes its time does.
        await world.start()
        checkpoints = world.gateway.backends.checkpoints
        await until(lambda: not checkpoints.is_ready(place.scope.workspace))
        assert "Undo: not ready" in await text_of(world, "/status")
        assert await text_of(world, "hello") == "echo: hello"
    await until(lambda: checkpoints.is_ready(place.scope.workspace))
    assert place.engine.has_scanned(place.scope) and "Undo: on" in await text_of(world, "/status")


@pytest.mark.parametrize("how", ["carried on", "set aside", "in the background"])
async def test_the_warning_that_there_is_no_undo_outlasts_a_restart(world, how):
    fill(world.home.checkpoints, {"store.db": os.urandom(9000)})
    await world.start()
    call = {"command": "rm -f january.csv; sleep 100", "background": how == "in the background"}
    await world.chat.say(world.owner, f"tool: terminal {json.dumps(call)}")
    await until(lambda: not (world.workspace / "january.csv").exists())
    if call["background"]:
        await world.chat.sees(world.owner, "may not all be undoable")
        return
    await world.stop()
    (world.home.checkpoints / "store.db").unlink()
    with transaction(world.home) as db:
        db.execute("DELETE FROM outbox")  # A clean stop has time for last words; a crash has none.
        db.execute("UPDATE inbox SET crashes = ?", (MAX_CRASHES * (how == "set aside"),))
    await world.start()
    warning = await world.chat.sees(world.owner, "Part of it ran without a checkpoint")
    assert ("set it aside" in warning.text) == (how == "set aside")


async def test_a_worker_of_another_version_costs_the_undo_but_not_the_answer(world, monkeypatch):
    await world.start()
    monkeypatch.delattr(turns, "Tally")  # The worker is read from the disk, and still has it.
    answer, warning = await said(world, "run: rm -f january.csv; echo done")
    assert "done" in answer.text
    assert "may not all be undoable" in warning.text and "restart the gateway" in warning.text
