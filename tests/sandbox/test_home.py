"""Programs in the sandbox have a home that they can write, and the real one stays as it is."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from approvals.actions import Kind, Place
from sandbox.home import plan
from tests.sandbox.driver import driving
from tests.support import as_user, need_root

KEPT = (".anything/a/b", ".toolrc", ".local/share/tool/db", ".m2/repository/a/b.pom", "go/pkg/x")


@pytest.fixture
async def box(home, mechanism):
    async with driving(home) as box:
        yield box


def put(path, text="real", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def fill(folder, count=plan.SMALL_TREE + 1):
    for number in range(count):
        put(folder / f"{number}.txt")


async def test_what_a_program_keeps_lasts_for_its_workspace_alone(box, tmp_path):
    put(tmp_path / KEPT[3])
    for name in KEPT:
        await box.output(f'mkdir -p "$(dirname ~/{name})" && echo mine > ~/{name}')
    every = " ".join(f"~/{name}" for name in KEPT)
    assert (await box.output(f"cat {every}")).split() == ["mine"] * len(KEPT)
    code = "import pathlib; print((pathlib.Path.home() / '.toolrc').read_text())"
    assert await box.output(code, kind=Kind.CODE) == "mine"
    for outcome in (box.of("2").run(f"cat {every}"), box.run(f"cat {every}", place=Place.HOST)):
        output = (await outcome).output
        assert "mine" not in output and "real" in output


async def test_what_is_installed_still_runs_and_more_can_be_installed_beside_it(box, tmp_path):
    node = tmp_path / ".nvm/versions/node/v22"
    put(node / "bin/node", '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/0.txt"', 0o755)
    fill(node / "lib")
    put(tmp_path / ".local/bin/tool", "#!/bin/sh\nexec ~/.nvm/versions/node/v22/bin/node", 0o755)
    assert await box.output("~/.local/bin/tool") == "real"
    assert (box.workspace.home / node.relative_to(tmp_path)).is_symlink()
    await box.output("mkdir ~/.nvm/versions/node/v24; cp ~/.local/bin/tool ~/.local/bin/second")
    assert await box.output("second") == "real"


async def test_a_change_to_the_real_home_reaches_the_next_command(box, tmp_path):
    settings = put(tmp_path / ".config/tool/conf.d/a", "first")
    assert (
        await box.output("echo ' own' >> ~/.config/tool/*/a; cat ~/.config/tool/*/a") == "first own"
    )
    put(settings, "second")
    assert await box.output("cat ~/.config/tool/conf.d/a; rm -r ~/.config") == "second"
    assert await box.output("cat ~/.config/tool/conf.d/a") == "second"
    settings.unlink()
    assert (await box.run("cat ~/.config/tool/conf.d/a")).status


async def test_a_cache_starts_as_a_copy_or_else_empty(box, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "MAX_CACHE_ENTRIES", 60)
    fill(tmp_path / ".m2/repository/a", 55)
    fill(tmp_path / ".npm/_cacache/a", 65)
    await box.output("echo more >> ~/.m2/repository/a/7.txt; touch ~/.npm/_cacache/new")
    assert await box.output("cat ~/.m2/repository/a/7.txt; ls ~/.npm/_cacache") == "realmore\nnew"


async def test_a_dotfile_managers_links_are_followed_but_not_to_a_store(box, tmp_path):
    (tmp_path / ".config").symlink_to(put(tmp_path / "dotfiles/config/tool/rc").parents[1])
    put(tmp_path / ".config/gh/hosts.yml", "decoy-secret")
    (tmp_path / ".alias").symlink_to(put(tmp_path / ".ssh/id", "decoy-secret"))
    (tmp_path / ".aws").symlink_to(put(tmp_path / ".kept/aws/key", "decoy-secret").parent)
    (tmp_path / ".chosen").symlink_to(box.workspace.root / "link")
    await box.output("ln -s /proc/self/environ link; echo own >> ~/.config/tool/rc")
    await box.output("true")
    copies = [p for p in box.workspace.home.rglob("*") if p.is_file() and not p.is_symlink()]
    assert [path.read_text() for path in copies] == ["realown\n"]
    outcome = await box.run("cat ~/.config/gh/hosts.yml")
    assert outcome.status and "hides credentials" in outcome.note


async def test_a_store_that_is_closed_again_leaves_no_copy(home, tmp_path, mechanism):
    put(tmp_path / ".config/gh/hosts.yml")
    for readable, status in ((["~/.config/gh"], 0), ([], 1)):
        async with driving(home, {"readable": readable}) as box:
            assert (await box.run("cat ~/.config/gh/hosts.yml")).status == status


async def test_links_left_in_the_home_redirect_no_write(box, tmp_path):
    target, file = tmp_path / "elsewhere", put(tmp_path / "precious", "kept")
    put(target / "old", "kept")
    gone = put(tmp_path / ".a/old")
    await box.output(f"rm -r ~/.a; ln -s {target} ~/.a; ln -s {target} ~/.b; ln -s {file} ~/.rc")
    gone.unlink()
    for name in (".a/new", ".b/deep/new", ".rc"):
        put(tmp_path / name)
    fill(tmp_path / ".b/cache")
    assert await box.output("cat ~/.rc") == "real"
    assert os.listdir(target) == ["old"] and file.read_text() == "kept"


async def test_a_persons_own_files_are_named_as_they_are(box, tmp_path):
    photo = put(tmp_path / "photos/cat.jpg")
    assert await box.output("find ~/photos -type f") == str(photo)
    assert await box.output("cd ~/photos; printenv HOME") == str(box.workspace.home)
    assert await box.output("sh -c 'cat ~/photos/cat.jpg'") == "real"
    outcome = await box.run("sh -c 'echo mine > ~/report'")
    assert "sandbox's own home" in outcome.note and not (tmp_path / "report").exists()
    assert (await box.run("cat ~/report")).text == "exit 0\nmine"


async def test_file_tools_see_the_home_that_commands_do(box, tmp_path):
    own = box.workspace.home
    put(tmp_path / ".same"), put(tmp_path / ".changed"), put(tmp_path / "notes")
    await box.output("mkdir ~/.tool ~/.ssh; touch ~/.tool/a ~/.bashrc; echo own >> ~/.changed")
    guard = await box.backends.path_guard(box.workspace)
    for name, verb, home in (
        *((".same", "Read", tmp_path), (".changed", "Read", own), (".tool/a", "Read", own)),
        *(
            (".tool/new", "Write", own),
            (".changed", "Write", tmp_path),
            ("notes", "Read", tmp_path),
        ),
        *((".bashrc", "Write", tmp_path), ("new", "Write", tmp_path)),
    ):
        target = guard.judge(f"~/{name}", verb)
        assert (target.path, target.blocked) == (str(home / name), False)
        assert target.asks == (verb == "Write" and home == tmp_path)
    assert guard.judge("~/.ssh/id", "Write").blocked


async def test_variables_follow_the_home_but_none_that_loads_code(home, tmp_path, monkeypatch):
    given = {"CARGO_HOME": tmp_path / ".cargo", "GOPATH": "/usr/share/go"}
    for name, value in {**given, "LD_LIBRARY_PATH": tmp_path / ".local/lib"}.items():
        monkeypatch.setenv(name, str(value))
    async with driving(home) as box:
        seen = await box.output('echo "$CARGO_HOME [$GOPATH] $LD_LIBRARY_PATH"')
    assert seen == f"{box.workspace.home}/.cargo [] {tmp_path}/.local/lib"


@pytest.mark.slow
def test_all_of_this_holds_for_an_ordinary_user():
    need_root()
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        pytest_ = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        files = [__file__, Path(__file__).with_name("test_settings_files.py")]
        limits = Path(__file__).with_name("test_limits.py")
        files.append(f"{limits}::test_a_runaways_folders_go_too_even_those_that_cannot_be_written")
        argv = [*as_user(65534), *pytest_, *files, "-m", "not slow", f"--basetemp={folder}/base"]
        env = {"PATH": os.defpath, "HOME": folder}
        done = subprocess.run(argv, env=env, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]
