import os
import sys

import pytest

from approvals.actions import Place
from core.config.schema import Config
from core.errors import ConfigError
from core.people import Role
from sandbox.base import workspaces
from sandbox.base.backend import BackendError
from sandbox.base.sites import default_site
from sandbox.commands.script import InvalidAction
from sandbox.local import confinement
from sandbox.local.backend import LocalBackend
from sandbox.local.confinement import Mechanism
from tests.sandbox.driver import BOT_TOKEN, configure, conversation, driving
from tests.support import ROOT, need_root, program, until


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        (Mechanism("none", trouble="Install it."), "Install it"),
        (Mechanism("Landlock", abi=5), "signals or Unix sockets"),
        (Mechanism("Landlock", abi=8), "Unix sockets"),
    ],
)
async def test_a_weak_sandbox_warns_and_does_not_satisfy_required(home, monkeypatch, found, cause):
    monkeypatch.setattr(confinement, "detect", lambda: found)
    async with driving(home) as box:
        assert cause in box.backends.warnings[0]
        configure(home, {"sandbox": "required"})
        with pytest.raises(BackendError, match=cause):
            await box.run("true")
    with pytest.raises(ConfigError, match=cause):
        async with driving(home, {"sandbox": "required"}):
            pass


async def test_macos_is_pointed_to_docker(home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        assert "docker" in confinement.detect().trouble


async def test_a_workspace_in_the_home_stops_the_start(home):
    with pytest.raises(ConfigError, match=r"terminal\.cwd"):
        async with driving(home, {"cwd": str(home.path / "work")}):
            pass


async def test_without_a_sandbox_there_is_only_the_host(home):
    async with driving(home, {"sandbox": "off"}) as box:
        assert (box.site.place, box.site.has_host) == (Place.HOST, False)
        assert box.backends.warnings[0].startswith("NO SANDBOX")


async def test_a_failing_backend_never_falls_back(home, tmp_path):
    async with driving(home, {"backend": "ssh"}) as box:  # No host is named.
        assert box.backends.description == "ssh (not working)"
        assert box.backends.warnings[0].startswith("No command can run")
        with pytest.raises(BackendError):
            await box.run(f"touch {tmp_path}/ran", directory="/")
    assert not (tmp_path / "ran").exists()


async def test_changed_settings_apply_to_later_commands(home, tmp_path, mechanism):
    (tmp_path / "data").mkdir()
    async with driving(home) as box:
        assert (await box.run("touch ~/data/file")).status
        configure(home, {"writable": ["~/data"]})
        await box.output("touch ~/data/file")
        for_the_sandbox = box.grant("touch ~/escaped")
        configure(home, {"sandbox": "off"})
        with pytest.raises(BackendError, match="another place"):
            await box.backends.run(for_the_sandbox, box.workspace)


async def test_a_user_can_be_the_first_to_run_anything(home, mechanism):
    async with driving(home) as box:
        user = box.of("../2")
        assert await user.output("echo hi > file; cat file > /dev/stderr") == "hi"
        assert user.workspace.root.is_relative_to(home.path.parent / ".local")
        assert user.workspace.root != box.of("__2").workspace.root
        assert box.of("9", Role.OWNER).workspace.root == box.workspace.root


async def test_a_removed_directory_is_reported_once(home, mechanism):
    async with driving(home) as box:
        await box.output("mkdir gone; cd gone")
        (box.workspace.root / "gone").rmdir()
        with pytest.raises(BackendError, match="workspace again"):
            await box.run("touch file")
        assert await box.output("ls; pwd") == str(box.workspace.root)


@pytest.mark.parametrize(
    ("command", "status", "output", "moved"),
    [
        ("set -e; cd sub; false; echo no", 1, "", True),
        ("exec >log 2>&1; cd sub; echo quiet", 0, "", True),
        ("cd sub; printf 'no newline'; exit 3", 3, "no newline", True),
        ("set -x; cd sub", 0, "++ cd sub\n", True),
        ("echo $# $0; (cd sub)", 0, "0 bash\n", False),
        ("trap -p INT QUIT TERM PIPE", 0, "", False),
        ("mkdir $'a\\nb'; cd a?b", 0, "", False),
    ],
)
async def test_the_shell_around_a_command_does_not_show(home, command, status, output, moved):
    async with driving(home) as box:
        await box.output("mkdir sub")
        outcome = await box.run(command)
        assert (outcome.status, outcome.output) == (status, output)
        assert box.site.directory == str(box.workspace.root / ("sub" if moved else ""))


@pytest.mark.parametrize("text", ["a\0b", "\ud800", "#" * 100_001], ids=["nul", "broken", "long"])
async def test_text_that_cannot_be_an_argument_is_refused(home, text):
    async with driving(home) as box:
        with pytest.raises(InvalidAction):
            await box.run(text)


async def test_endless_output_is_capped_and_others_carry_on(home):
    async with driving(home) as box:
        flood = await box.backends.launch(box.grant("yes"), box.workspace, timeout=None)
        await until(lambda: flood.output.size > 10 << 20)
        assert await box.of("2").output("echo served") == "served"
        await flood.stop()
        assert len((await flood.outcome()).output) < 31_000


async def test_output_is_masked(home):
    async with driving(home) as box:
        assert BOT_TOKEN not in await box.output(f"echo {BOT_TOKEN}")


async def test_an_idle_workspace_is_released_but_never_a_busy_one(home, monkeypatch):
    released = []

    async def release(self, workspace):
        released.append(workspace)

    monkeypatch.setattr(LocalBackend, "release", release)
    async with driving(home, {"lifetime_seconds": 0.01}) as box:
        busy = await box.backends.launch(box.grant("sleep 60"), box.workspace, timeout=None)
        await box.output("true")
        await box.of("2").output("true")
        await until(lambda: released)  # The busy one's timer, had it one, would be first.
        assert released == [box.of("2").workspace]
        await busy.stop()
        await until(lambda: box.workspace in released)


async def test_workspaces_cost_no_disk_and_bounded_memory(home, tmp_path, monkeypatch):
    monkeypatch.setattr(workspaces, "MAX_WORKSPACES", 10)
    async with driving(home) as box:
        first = box.of("0").workspace
        for number in range(1, 30):
            box.of(str(number))
            assert box.backends.workspace(conversation(), Role.OWNER) is box.workspace
        assert box.of("0").workspace is not first and box.of("0").workspace == first
    assert [path.name for path in tmp_path.iterdir()] == [".gatehouse"]


def test_the_default_site_needs_no_machine(home):
    site = default_site(Config(), home, "/srv/app")
    assert (site.directory, site.writable[0], site.has_host) == ("/srv/app", "/srv/app", True)
    assert {str(home.path), str(ROOT.resolve())} <= set(site.gateway_paths)


@pytest.mark.slow
async def test_everyday_work_needs_no_setting(home, mechanism, monkeypatch):
    monkeypatch.setenv("PATH", f"{program('npm').rpartition('/')[0]}:/usr/bin:/bin")
    wheel = {
        "tiny.py": "print('from pip')",
        "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
        "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "tiny-1.dist-info/RECORD": "",
    }
    files = {f"wheel/{name}": text for name, text in wheel.items()} | {
        "Makefile": "out:\n\techo from make > out\n",
        "lib/package.json": '{"name": "tiny", "version": "1.0.0"}',
        "lib/index.js": "console.log('from npm')",
        "package.json": '{"scripts": {"start": "node -r tiny -e 0"}}',
    }
    (home.path.parent / ".npmrc").write_text("//localhost/:_authToken=decoy\n")
    (home.path.parent / ".gitconfig").write_text("[user]\nname = t\nemail = t@example.org\n")
    steps = {
        "git init -q; git add .; git commit -qm first; git log --format=%an": "t",
        "make -s; cat out": "from make",
        "(cd wheel; python3 -m zipfile -c ../tiny-1-py3-none-any.whl *); python3 -m venv v\n"
        "v/bin/pip install -q --no-index *.whl; v/bin/python -m tiny": "from pip",
        "export npm_config_offline=true npm_config_loglevel=error\n"
        "npm pack ./lib; npm install --no-audit tiny-1.0.0.tgz; npm start": "from npm",
        "tar cf a.tar --owner=5 out; tar xf a.tar; cat <(echo piped)": "piped",
        "python3 -c 'import multiprocessing as m; print(m.Pool(1).map(abs, [-1]))'": "[1]",
    }
    async with driving(home) as box:
        for name, text in files.items():
            await box.write(name, text.encode())
        for command, last_line in steps.items():
            assert (await box.output(f"set -e; {command}")).splitlines()[-1] == last_line


@pytest.mark.parametrize("sandbox", ["auto", "off"])
async def test_deleting_the_working_directory_costs_one_command(home, sandbox):
    async with driving(home, {"sandbox": sandbox}) as box:
        await box.output("mkdir gone && cd gone && rmdir ../gone")
        with pytest.raises(BackendError, match="now the workspace again"):
            await box.run("true")
        assert await box.output("pwd") == str(box.workspace.root)


async def test_a_failure_that_names_ones_own_folder_is_not_blamed_on_the_sandbox(home, mechanism):
    async with driving(home) as box:
        user = box.of("2002")
        assert not (await user.run("cat $PWD/absent $XDG_CACHE_HOME/absent")).note
        assert "hides" in (await user.run(f"cat {box.workspace.cache}/absent")).note


async def test_root_is_warned_of_a_workspace_that_another_user_owns(home, tmp_path, mechanism):
    need_root()
    (site := tmp_path / "site").mkdir(mode=0o755)
    os.chown(site, 1000, 1000)
    async with driving(home, {"cwd": str(site)}) as box:
        for writable in (False, True):
            site.chmod(0o777 if writable else 0o755)
            assert ((await box.run("touch new")).status == 0) == writable
            assert any("cannot write in" in each for each in box.backends.warnings) != writable
