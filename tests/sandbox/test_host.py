"""Commands on the host take nothing from what the sandbox has left behind."""

import asyncio
import errno
import os

import pytest

from agent.mcp.transports import child_environment
from approvals.actions import Place
from approvals.scanners.tirith import Tirith
from core import programs
from core.config.web import McpServer
from sandbox.base.backend import BackendError
from sandbox.remote.program import Program
from tests.sandbox.driver import driving
from tests.support import detached, is_locked, program, released

COMMIT = "git -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m x"
PLANT = "printf '#!/bin/sh\\ntouch ~/planted\\n' > {0}; chmod +x {0}"


@pytest.fixture
async def box(home, tmp_path, monkeypatch):
    program("bwrap")
    monkeypatch.setenv("PATH", f".:{tmp_path}/gatehouse-workspace/bin::{os.defpath}")
    async with driving(home, {"env_passthrough": ["MINE"]}, {"MINE": "passed"}) as box:
        yield box
    assert not (tmp_path / "planted").exists()


async def test_the_host_can_do_what_the_sandbox_cannot(box, tmp_path):
    assert (await box.run("echo x > ~/outside")).status
    await box.output("echo $MINE > ~/outside", place=Place.HOST)
    assert (tmp_path / "outside").read_text() == "passed\n"


@pytest.mark.parametrize("query", [False, True])
async def test_a_shadowing_program_is_not_picked_up(box, query):
    await box.output(f"mkdir bin; {PLANT.format('bin/uname')}; cp bin/uname .")
    assert await box.output("uname", place=Place.HOST, query=query) == "Linux"


async def test_a_query_runs_in_a_neutral_place(box, tmp_path):
    (tmp_path / ".bashrc").write_text("touch ~/planted")
    await box.output("mkdir sub; cd sub")
    output = await box.output('echo "$PWD $PAGER [$MINE] $PATH"', place=Place.HOST, query=True)
    assert output.startswith("/ cat [] /usr/local/sbin:")
    assert box.site.directory.endswith("/sub")


@pytest.mark.parametrize("git", ["cd a/repo && git", "/usr/bin/git -C a/repo"])
async def test_planted_hooks_are_skipped_and_named(box, git):
    hook = PLANT.format("a/repo/.git/hooks/pre-commit")
    monitor = 'git -C a/repo config core.fsmonitor "touch ~/planted"'
    await box.output(f"git init -q a/repo; {hook}; {monitor}")
    assert "pre-commit" in await box.output(COMMIT.replace("git", git), place=Place.HOST)


async def test_hooks_outside_the_workspace_still_run(box, tmp_path):
    hook = PLANT.format(".git/hooks/pre-commit").replace("planted", "ran")
    await box.output(f"git init -q ~/own; cd ~/own; {hook}; {COMMIT}", place=Place.HOST)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "key", ["core.sshCommand", "credential.helper", "alias.st", "include.path", "filter.x.clean"]
)
async def test_planted_settings_stop_the_command(box, key):
    await box.output(f"git init -q a/b; git -C a/b config {key} '!touch ~/planted'")
    with pytest.raises(BackendError, match=f"(?i){key}"):
        await box.run("cd a && cd 'b' && git st", place=Place.HOST)


async def test_settings_planted_in_a_submodule_stop_the_command(box):
    await box.output(f"git init -q; git init -q sub; (cd sub; {COMMIT}); git add sub")
    await box.output("git status", place=Place.HOST)
    await box.output("git -C sub config filter.x.clean 'touch ~/planted'")
    with pytest.raises(BackendError, match=r"filter\.x\.clean"):
        await box.run("git status", place=Place.HOST)


async def test_a_push_does_not_run_a_planted_repositorys_hooks(box, tmp_path):
    hook = PLANT.format("origin/hooks/pre-receive")
    await box.output(f"git init -q; {COMMIT}; git init -q --bare origin; {hook}")
    with pytest.raises(BackendError, match="a sandbox can change"):
        await box.run("git push origin HEAD", place=Place.HOST)
    assert (
        await box.run("echo origin >> to; git push $(tail -1 to) HEAD", place=Place.HOST)
    ).status
    await box.output("git init -q --bare ~/real.git", place=Place.HOST)
    await box.output("git push ~/real.git HEAD", place=Place.HOST)


async def test_an_ordinary_clone_is_not_in_the_way(box):
    await box.output(f"git init -q a; (cd a; {COMMIT}); git clone -q a b; cd b")
    await box.output("git config user.name t; git config pull.rebase true")
    assert await box.output("git log --format=%s", place=Place.HOST) == "x"


async def test_a_link_swapped_in_after_approval_is_not_followed(box, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/file").write_text("kept")
    await box.output("ln -s ~/elsewhere out; mkdir real; ln -s real inside")
    for attempt in (box.read("out/file", place=Place.HOST), box.write("out/file", b"", Place.HOST)):
        with pytest.raises(OSError) as caught:
            await attempt
        assert caught.value.errno == errno.ELOOP
    with pytest.raises(BackendError, match="link"):
        await box.run("true", place=Place.HOST, directory=f"{box.workspace.root}/out")
    await box.write("inside/file", b"fine", Place.HOST)
    assert await box.read("~/elsewhere/file", place=Place.HOST) == b"kept"


async def test_file_calls_on_the_host_still_spare_the_gateway(box, home, tmp_path):
    (tmp_path / "link").symlink_to(home.env)
    for path in (home.env, tmp_path / "link", "/proc/self/environ"):
        with pytest.raises(PermissionError):
            await box.read(path, place=Place.HOST)
    with pytest.raises(PermissionError):
        await box.write(home.config, b"", Place.HOST)


async def test_a_timeout_ends_what_has_detached(box):
    task = asyncio.create_task(box.run(f"{detached('held')}; sleep 100", place=Place.HOST))
    await box.until("test -e held.up")
    assert is_locked(box.workspace.root / "held")
    task.cancel()
    await asyncio.wait([task])
    await released(box.workspace.root / "held")


async def test_an_approved_daemon_outlives_its_command_without_holding_it_up(box):
    daemon = "touch up; for i in $(seq 1200); do [ -e go ] && break; sleep 0.05; done; touch done"
    command = f"setsid sh -c '{daemon}' & until [ -e up ]; do sleep 0.01; done; echo started"
    assert await box.output(command, place=Place.HOST) == "started"
    await box.output("test ! -e done && touch go")
    await box.until("test -e done")


async def test_hooks_kept_in_another_folder_are_named_too(box):
    hook = PLANT.format(".husky/pre-commit")
    await box.output(f"git init -q; mkdir .husky; {hook}; git config core.hooksPath .husky")
    assert "pre-commit" in await box.output(COMMIT, place=Place.HOST)


async def test_settings_that_ordinary_tools_leave_stop_nothing(box):
    keys = "lfs.https://a.example/b.access branch.main.github-pr-owner-number maintenance.auto"
    keys += " core.longpaths http.postBuffer"
    await box.output(f"git init -q; for key in {keys}; do git config $key 1; done")
    assert "No commits yet" in await box.output("git status", place=Place.HOST)


@pytest.mark.parametrize("cwd", ["", "project", "~"])
async def test_the_gateway_starts_no_planted_program_of_its_own(home, tmp_path, monkeypatch, cwd):
    program("bwrap")
    folder = tmp_path / ("project" if cwd else "gatehouse-workspace") / "bin"
    folder.mkdir(parents=True)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/chromium").symlink_to(folder / "chromium")
    monkeypatch.setenv("PATH", f"{folder}:{tmp_path}/bin:{os.defpath}")
    async with driving(home, {"cwd": cwd}) as box:
        await box.output("; ".join(PLANT.format(folder / name) for name in ("tirith", "chromium")))
        config = box.source.current
    await Tirith(home).scan("ls", config)
    assert not (tmp_path / "planted").exists()
    assert not (programs.find("chromium", config.terminal) or "").startswith(str(tmp_path))
    for path in (
        child_environment(McpServer(command="a"), config)["PATH"],
        Program(config, ["docker"], "", "").env["PATH"],
    ):
        assert path.startswith(f"{tmp_path}/bin:")
