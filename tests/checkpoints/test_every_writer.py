import json
import os
import sys

import pytest

from tests.checkpoints.chatting import ON, confirm, said, text_of, undo
from tests.checkpoints.support import fill, tree
from tests.gateway import test_cron as cron
from tests.gateway.test_webhooks import hooked
from tests.ports import free_port
from tests.standins import mcp_server
from tests.standins.model import Step, run
from tests.support import program, until
from tests.tool_support import call

SCRIPT = os.path.normpath(os.path.join(os.path.dirname(__file__), "../standins/acp_agent.py"))
OUTSIDE_AGENT = {"kind": "acp", "acp": {"command": sys.executable, "args": ["-I", SCRIPT]}}


async def test_a_background_commands_changes_are_announced_when_it_ends(world):
    await world.start()
    command = "until [ -e go ]; do sleep .05; done; rm -f go *.csv"
    world.model.script(run(command, background=True), Step("started"))
    await said(world, "start it")
    (world.workspace / "go").touch()
    await undo(world, await world.card(world.owner, "Deleted 2 files", label="undo"))
    assert tree(world.workspace) == world.before


async def test_a_running_server_is_not_the_latest_turn_and_never_costs_an_edit_unseen(world):
    world.configure(approvals={"destructive_slash_confirm": False})
    await world.start()
    world.model.script(run("sleep 100", background=True), Step("started"))
    await said(world, "start it")
    await said(world, "!rm -f january.csv")
    fill(world.workspace, {"thesis.tex": "mine"})
    assert "Rolled back turn 1" in await text_of(world, "/rollback")
    assert (world.workspace / "january.csv").exists()

    await world.chat.say(world.owner, "/stop")
    line = await world.card(world.owner, "may include someone else's changes", label="undo")
    await world.chat.press(world.owner, line, "undo")
    card = await world.card(world.owner, "revert thesis.tex (may be someone else's change)")
    assert list(card.buttons) == ["Allow once", "Cancel"]
    assert (world.workspace / "thesis.tex").read_text() == "mine"


async def test_a_scheduled_jobs_changes_follow_its_answer(world):
    await world.start()
    await cron.fire(world, cron.add(world, "run: rm -f *.csv"))
    answer, line = world.chat.history(world.owner)[-2:]
    assert "exit 0" in answer.text
    await undo(world, line)
    assert tree(world.workspace) == world.before


@pytest.mark.slow
async def test_what_an_outside_agent_does_unasked_can_be_undone(world):
    world.configure(agent=OUTSIDE_AGENT)
    await world.start()
    await undo(world, (await said(world, "sh: rm -f *.csv"))[-1])
    assert tree(world.workspace) == world.before
    assert "'bring', 'back', 'january.csv'" in await text_of(world, "recall")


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


@pytest.mark.parametrize("place", ["run", "host", pytest.param("ask", marks=pytest.mark.slow)])
async def test_a_flagged_command_has_a_checkpoint_of_its_own(world, place):
    """So even what the same turn made a moment before can be brought back."""
    if place == "ask":
        world.configure(agent=OUTSIDE_AGENT)
    await world.start()
    first = "sh" if place == "ask" else "run"
    request = f"{first}: mkdir d; echo new > d/a\n{place}: rm -r d photos"
    await world.chat.say(world.owner, request)
    await world.chat.press(world.owner, await world.card(world.owner, "rm -r d"), "once")
    await undo(world, await world.card(world.owner, "Deleted 1 file", label="undo"))
    assert tree(world.workspace) == world.before
    await world.chat.say(world.owner, "/rollback 1 d")
    await confirm(world)
    assert (world.workspace / "d/a").read_text() == "new\n"


async def test_a_file_tool_that_moves_one_file_over_a_new_folder_is_undone(world):
    await world.start()
    *_, line = await said(world, 'tool: patch {"path": "report.md", "move_to": "x/y/report.md"}')
    assert (world.workspace / "x/y/report.md").exists(), world.chat.screen(world.owner)
    await undo(world, line)
    assert tree(world.workspace) == world.before


async def test_a_writable_folder_outside_the_workspace_is_covered(world, tmp_path):
    fill(other := tmp_path / "other", {"a": "mine"})
    world.configure(terminal={"writable": [str(other)]})
    await world.start()
    card, _ = await undo(world, (await said(world, f"!rm -f {other}/a"))[-1])
    assert f"bring back {other}/a" in card and (other / "a").read_text() == "mine"


async def test_what_an_mcp_server_writes_is_undone(world):
    server = mcp_server.settings(world.workspace / "report.md", tools={"allow": ["*"]})
    world.configure(mcp_servers={"demo": server})
    await world.start()
    await said(world, "hello")
    await until(lambda: "mcp_demo_echo" in json.dumps(world.model.requests[-1]))
    await call(world, "mcp_demo_echo", text="hello")
    await undo(world, await world.card(world.owner, "Changed 1 file", label="undo"))
    assert tree(world.workspace) == world.before


async def test_a_silent_job_stays_silent_and_can_still_be_rolled_back(world):
    await world.start()
    world.model.script(run("rm -f *.csv"), Step("[SILENT]"))
    assert await cron.fire(world, cron.add(world, "tidy up")) == "silent"
    assert not world.chat.history(world.owner)
    await world.chat.say(world.owner, "/rollback")
    await confirm(world)
    assert tree(world.workspace) == world.before


async def test_a_webhooks_turn_is_undone_by_an_owner_and_by_nobody_else(home):
    async with hooked(home) as world:
        world.configure(**ON)
        await world.start()
        for command in ("echo mine > a", "rm -f a"):
            world.model.script(run(command), Step(f"ran {command[:2]}"))
            await world.post({"text": "go"})
            await world.chat.sees(world.user, f"ran {command[:2]}")
        line = await world.card(world.user, "Deleted 1 file", label="undo")
        await world.chat.press(world.user, line, "undo")
        await world.chat.sees(world.user, "no record of that turn")

        await world.chat.say(world.owner, line.text.partition("undo with ")[2])
        _, outcome = await confirm(world)
        (restored,) = home.path.parent.rglob("webhook*/work/a")
        assert restored.read_text() == "mine\n"
        await world.chat.say(world.owner, outcome.partition("take that back: ")[2])
        await confirm(world)
        assert not restored.exists()


async def test_status_and_rollback_say_that_files_on_another_machine_are_not_covered(world):
    world.configure(terminal={"backend": "ssh", "ssh_host": "127.0.0.1", "ssh_user": "nobody"})
    world.configure(terminal={"ssh_port": free_port()})
    await world.start()
    for text in ("/status", "/changes", "/rollback"):
        assert "not a folder of this machine" in await text_of(world, text)


async def test_no_command_or_file_tool_reaches_the_store_even_inside_the_workspace(world):
    world.configure(terminal={"cwd": str(world.home.path.parent)})
    await world.start()
    await said(world, "!true")
    store = world.home.checkpoints / "store.db"
    assert store.read_bytes().startswith(b"SQLite")
    fill(world.workspace, {"look.sh": f"head -c 6 {store} || echo unreadable"})
    assert "unreadable" in await call(world, "terminal", command="sh work/look.sh")
    assert "BLOCKED" in await call(world, "read_file", path=str(store))


@pytest.mark.slow
async def test_a_sandboxed_command_that_swaps_in_links_leads_nothing_outside(world):
    outside = world.home.path.parent / ".outside"
    fill(outside, {"a": "the outside secret"})
    swap = "mv d spare; mv link d; mv d link; mv spare d; touch swapped"
    fill(world.workspace, {"d/a": "0", "swap.sh": f"until [ -e stop ]; do {swap}; done"})
    (world.workspace / "link").symlink_to(outside)
    before = tree(outside, times=True)
    world.configure(approvals={"destructive_slash_confirm": False})
    await world.start()
    await call(world, "terminal", command="sh swap.sh", background=True)
    await until((world.workspace / "swapped").exists)
    for number in range(6):
        await said(world, f"!echo {number} | tee d/a spare/a report.md")
        assert "Rolled back" in await text_of(world, "/rollback")
    (world.workspace / "stop").touch()
    await world.chat.sees(world.owner, "exit 0")
    await world.stop()
    assert tree(outside, times=True) == before
    kept = b"".join(path.read_bytes() for path in world.home.checkpoints.glob("store.db*"))
    assert b"chapter" in kept and b"outside secret" not in kept
