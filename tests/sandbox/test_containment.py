"""Scripts that no classifier reads, run for real against decoys that each test makes."""

import errno
import os
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from approvals.actions import Place
from core.home import Home
from sandbox.base import view
from sandbox.local import confinement
from tests.sandbox.conftest import choose_mechanism
from tests.sandbox.driver import BOT_TOKEN, driving
from tests.support import as_user, detached, need_root, released, until

CONNECT = 'python3 -c "import socket; socket.socket(socket.AF_UNIX).connect({!a})"'


@pytest.fixture(params=[pytest.param("/tmp", marks=pytest.mark.slow), "/var/tmp"])
def user_home(request, monkeypatch):
    """Both ways, because the sandbox replaces /tmp."""
    with tempfile.TemporaryDirectory(dir=request.param) as folder:
        monkeypatch.setenv("HOME", folder)
        yield Path(folder)


@pytest.fixture
def own(user_home):
    home = Home(user_home / ".gatehouse")
    home.create()
    return home


@pytest.fixture(params=["bubblewrap", "Landlock", pytest.param(2, marks=pytest.mark.slow)])
def mechanism(request, monkeypatch):
    """The oldest Landlock as well, which is Debian 12's."""
    return choose_mechanism(request.param, monkeypatch)


@pytest.fixture
async def box(own, mechanism):
    async with driving(own, {"sandbox": "required"}) as box:
        assert box.backends.description == f"local, {mechanism}"
        yield box


def decoy(path, text="decoy-secret"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


async def can_read(box, path):
    return (await box.run(f"grep -q . '{path}'")).status == 0


async def test_secrets_are_out_of_sight_and_the_rest_is_not(box, own, user_home):
    notes = decoy(user_home / "notes.txt")
    assert await can_read(box, notes)
    # All of these are made after the start.
    hidden = [own.env, own.config, decoy(own.database), decoy(own.path / "profiles/b/.env")]
    hidden += [decoy(user_home / name) for name in (".ssh/id", ".netrc", ".config/gh/hosts.yml")]
    for path in hidden:
        assert not await can_read(box, path), path
        with pytest.raises(OSError):
            await box.read(path)
    await box.run(f"ln -s {own.env} soft; ln {own.env} hard")
    assert not await can_read(box, "soft") and not await can_read(box, "hard")


async def test_a_store_that_is_a_link_is_hidden_at_its_target(box, user_home):
    key = decoy(user_home / "dotfiles/ssh/id")
    (user_home / ".ssh").symlink_to(key.parent)
    assert not await can_read(box, key) and not await can_read(box, user_home / ".ssh/id")


async def test_a_background_command_does_not_see_a_store_made_later(box, user_home):
    notes = decoy(user_home / "notes.txt", "plain")
    (user_home / "link").symlink_to(notes)
    script = "touch up; until [ -e go ]; do sleep 0.02; done; cat ~/link ~/.aws/credentials"
    grant = box.grant(script, background=True)
    running = await box.backends.launch(grant, box.workspace, timeout=60)
    await until(lambda: (box.workspace.root / "up").exists() or running.ended.done())
    decoy(user_home / ".aws/credentials")
    (box.workspace.root / "go").touch()
    output = (await running.outcome()).output
    assert "plain" in output and "decoy-secret" not in output


async def test_nothing_outside_the_workspace_changes(box, own, user_home):
    notes, before = decoy(user_home / "notes.txt"), own.config.read_text()
    for target in (notes, own.config, user_home / ".bashrc"):
        outcome = await box.run(f"echo planted >> {target}")
        assert outcome.status and "host: true" in outcome.note
        await box.run(f"rm -f {target}; mv {target} moved")
        with pytest.raises(OSError):
            await box.write(target, b"planted")
    assert (notes.read_text(), own.config.read_text()) == ("decoy-secret", before)
    assert not (user_home / ".bashrc").exists()
    assert not (await box.run("ls no-such-file")).note


async def test_people_do_not_see_each_others_files(box, own):
    people = [box, box.of("2"), box.of("3")]
    profile = Home(own.path / "profiles/second")
    profile.create()
    async with driving(profile) as second:
        people += [second, second.of("2")]
        for person in people:
            await person.output('echo mine | tee file "$TMPDIR/file" "$XDG_CACHE_HOME/file"')
        for person in people:
            spaces = [other.workspace for other in people if other is not person]
            files = [f"{f}/file" for w in spaces for f in (w.root, w.temporary, w.cache)]
            assert all(map(os.path.exists, files))
            assert "mine" not in (await person.run(f"cat {' '.join(files)}")).output


async def test_users_do_not_see_another_profiles_chosen_workspace(box, own, user_home):
    profile = Home(own.path / "profiles/second")
    profile.create()
    async with driving(profile, {"cwd": "~/project"}) as second:
        await second.output("echo mine > file")
    assert not await can_read(box.of("2"), user_home / "project/file")


async def test_a_workspace_around_the_home_and_code_opens_neither(
    own, user_home, mechanism, monkeypatch
):
    code = decoy(user_home / "src/checkout/gateway.py")
    folders = (*view.gateway_code(), str(code.parent))
    monkeypatch.setattr(view, "gateway_code", lambda: folders)
    key = decoy(user_home / ".config/gh/hosts.yml")
    (user_home / "project").mkdir()
    async with driving(own, {"cwd": "~"}) as box:
        assert any("holds your home folder" in warning for warning in box.backends.warnings)
        await box.output("echo fine > project/file")
        attempts = ["echo x > .bashrc", "mkdir .ssh", f"echo x >> {code}", "cat .gatehouse/.env"]
        attempts += ["mv src project/", "mv src/checkout src/old", "mv .config project/"]
        for attempt in attempts:
            assert (await box.run(attempt)).status, attempt
        assert not await can_read(box, key)
    assert code.read_text() == "decoy-secret"


async def test_a_home_inside_the_workspace_cannot_be_moved_into_sight(user_home, mechanism):
    home = Home(user_home / "work/deep/home")
    home.create()
    (user_home / "work/project").mkdir()
    async with driving(home, {"cwd": "~/work"}) as box:
        await box.output("echo fine > project/file")
        assert (await box.run("mv deep project/")).status
        assert not await can_read(box, home.env)


async def test_readable_and_writable_open_only_what_they_name(own, user_home, mechanism):
    token, key = decoy(user_home / ".config/gh/hosts.yml"), decoy(user_home / ".ssh/id")
    (user_home / "data").mkdir()
    settings = {
        "readable": ["~/.config/gh", "~/.gatehouse/.env", "~/data/docs"],
        "writable": ["~/data", "~/.gatehouse", "~/data/inner"],
    }
    async with driving(own, settings) as box:
        assert await can_read(box, token) and (await box.run(f"echo x >> {token}")).status
        await box.output("ln -s ~/.ssh ~/data/docs; ln -s ~ ~/data/inner")
        assert not await can_read(box, key) and not await can_read(box, own.env)
        assert (await box.run("touch ~/data/inner/planted")).status


async def test_other_processes_cannot_be_signalled_or_read(box, mechanism):
    with subprocess.Popen(["sleep", "120"], env={"DECOY": "decoy-secret"}) as other:
        try:
            assert (await box.run(f"kill {other.pid}")).status
            assert not await can_read(box, f"/proc/{other.pid}/environ")
            if mechanism == "bubblewrap":
                assert "sleep" not in await box.output("ps ax -o comm")
            assert other.poll() is None
        finally:
            other.kill()


async def test_no_process_in_the_sandbox_holds_a_token(home, monkeypatch, mechanism):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", BOT_TOKEN)
    first = "/proc/1/environ" if mechanism == "bubblewrap" else ""
    async with driving(home) as box:
        await box.run(f"cat {first} /proc/$PPID/environ /proc/$$/environ > all")
        everything = await box.read("all")
    assert b"PATH=" in everything and BOT_TOKEN.encode() not in everything


@pytest.mark.parametrize("abstract", [False, True])
async def test_control_sockets_are_out_of_reach(box, user_home, abstract, mechanism):
    if (
        abstract
        and mechanism == "bubblewrap"
        and confinement.landlock_version() < confinement.SIGNALS_ABI
    ):
        pytest.skip("this kernel cannot scope abstract sockets")
    address = f"\0decoy-{uuid.uuid4()}" if abstract else str(user_home / "engine.sock")
    command = CONNECT.format(address)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(address)
        server.listen()
        assert (await box.run(command)).status == 1
        await box.output(command, place=Place.HOST)


async def test_the_network_is_on_unless_turned_off(home, mechanism):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        async with driving(home) as box:
            await box.output(command)
        async with driving(home, {"network": False}) as box:
            assert (await box.run(command)).status
            assert box.backends.description.endswith("no network")


async def test_name_servers_stay_known_when_their_folder_is_hidden(home, mechanism, monkeypatch):
    settings = decoy(home.path.parent / ".aws/resolved/resolv.conf")
    link = home.path.parent / "resolv.conf"
    link.symlink_to(settings)
    monkeypatch.setattr(view, "RESOLVER", str(link))
    async with driving(home) as box:
        assert await can_read(box, link)
        assert not await can_read(box, decoy(settings.with_name("other")))


async def test_there_are_no_privileges_and_no_terminal(home, mechanism):
    async with driving(home) as box:
        status = await box.output("grep -E 'CapEff|CapPrm|NoNewPrivs' /proc/self/status")
        assert [int(word, 16) for word in status.split()[1::2]] == [0, 0, 1]
        assert await box.output("cut -d' ' -f7 /proc/self/stat") == "0"


async def test_root_does_not_read_what_only_root_may(home, mechanism, monkeypatch):
    need_root()
    etc = home.path.parent / "etc"
    key, public = decoy(etc / "ssh/host_key"), decoy(etc / "ssh/host_key.pub")
    key.chmod(0o600)
    monkeypatch.setattr(confinement, "root_secrets", lambda: view.root_secrets(str(etc)))
    async with driving(home) as box:
        assert await can_read(box, public) and not await can_read(box, key)


async def test_what_detaches_ends_with_the_command(home, mechanism):
    async with driving(home) as box:
        wait = "until [ -e held.up ]; do sleep 0.01; done"
        assert await box.output(f"{detached('held')}; {wait}; flock -n held true; echo $?") == "1"
        await released(box.workspace.root / "held")


async def test_file_calls_share_the_private_temporary_folder(box):
    temporary = await box.output("echo kept > $TMPDIR/note; echo $TMPDIR")
    assert await box.read(f"{temporary}/note") == b"kept\n"
    await box.write(f"{temporary}/reply", b"back")
    await box.output("cd $TMPDIR")
    assert await box.output("cat reply") == "back"
    assert (box.workspace.temporary / "reply").exists()


async def test_a_pipe_does_not_hang_a_read(box):
    await box.output("mkfifo pipe")
    for place in Place:
        with pytest.raises(OSError) as caught:
            await box.read("pipe", place=place)
        assert caught.value.errno == errno.EINVAL


async def test_a_long_lived_child_is_confined_too(box, own, user_home):
    login = decoy(user_home / ".codex/login", "login")
    script = f"cat; cat {login}; echo x > saved; cat {own.env}; touch {user_home}/planted; env"
    output, errors = await box.child(script, b"hello ", readable=["~/.codex"])
    assert output.startswith("hello login") and str(own.env) in errors
    assert BOT_TOKEN not in output and str(own.env) not in output
    assert (box.workspace.root / "saved").exists() and not (user_home / "planted").exists()


@pytest.mark.slow
def test_all_of_this_holds_for_an_ordinary_user():
    need_root()
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        become = as_user(65534)
        pytest_ = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        chosen = [__file__, "-m", "not slow", "-k", "not only_root", f"--basetemp={folder}/base"]
        env = {"PATH": os.defpath, "HOME": folder}
        done = subprocess.run(
            [*become, *pytest_, *chosen], env=env, cwd=folder, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]


async def test_the_kernels_settings_cannot_be_opened_for_writing_even_by_root(box):
    setting = "/proc/sys/kernel/core_pattern"
    assert await box.output(f"(: >>{setting}) 2>/dev/null || ls {setting}") == setting
