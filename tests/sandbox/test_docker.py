"""The docker backend: the real CLI against a stand-in, which records what it is asked for."""

import os
from types import SimpleNamespace

import pytest

from core.config.terminal import TerminalSettings
from sandbox.base.backend import BackendError
from sandbox.remote.docker_isolation import is_isolated
from tests.harness import make_world
from tests.sandbox.driver import BOT_TOKEN, driving
from tests.sandbox.remote_contract import SandboxContract
from tests.standins.docker import docker_engine
from tests.standins.jail import Jail
from tests.support import ROOT, program

DOCKER = {"backend": "docker"}


@pytest.fixture
async def engine(tmp_path):
    program("docker")
    async with docker_engine(tmp_path / "engine") as engine:
        yield engine


@pytest.mark.slow
class TestStandIn(SandboxContract):
    @pytest.fixture
    def terminal(self):
        return DOCKER

    @pytest.fixture
    def env(self, engine):
        return engine.env

    @pytest.fixture
    def far(self, engine):
        return SimpleNamespace(
            running=lambda: len(engine.containers), vanish=lambda: engine.remove(*engine.containers)
        )

    async def check_cleaned_up(self, box):
        assert not list(box.source.home.path.glob("sandboxes/docker/running/*"))


async def asked_for(home, engine, **settings):
    async with driving(home, {**DOCKER, **settings}, engine.env) as box:
        await box.output("true")
    return engine.created[-1]["HostConfig"]


def capabilities(host):
    return {name.removeprefix("CAP_") for name in host["CapAdd"]}


async def test_every_container_is_hardened_and_limited(home, engine):
    host = await asked_for(home, engine)
    assert host["CapDrop"] == ["ALL"] and not host["Privileged"]
    assert capabilities(host) == {"DAC_OVERRIDE", "CHOWN", "FOWNER", "SETUID", "SETGID"}
    assert (host["SecurityOpt"], host["PidsLimit"]) == (["no-new-privileges"], 256)
    assert host["Tmpfs"] == {
        "/tmp": "rw,exec,nosuid,size=512m",
        "/var/tmp": "rw,noexec,nosuid,size=256m",
        "/run": "rw,noexec,nosuid,size=64m",
    }
    assert (host["NanoCpus"], host["Memory"], host["MemorySwap"]) == (10**9, 5 << 30, 5 << 30)
    assert host["StorageOpt"] == {"size": "51200m"}
    writable = {m["Target"]: m["Source"] for m in host["Mounts"] if not m.get("ReadOnly")}
    own = home.path / "sandboxes/docker/owners"
    assert writable == {"/workspace": f"{own}/workspace", "/root": f"{own}/home"}


async def test_settings_reach_the_engine(home, engine):
    engine.has_quotas = False
    host = await asked_for(
        home,
        engine,
        container_persistent=False,
        container_cpu=0.5,
        container_memory=0,
        docker_network=False,
        docker_volumes=["~/data:/data:ro"],
        docker_extra_args=["--user", "1000", "--shm-size=1g"],
    )
    assert capabilities(host) == {"DAC_OVERRIDE", "CHOWN", "FOWNER"}
    assert (host["NanoCpus"], host["Memory"], host["ShmSize"]) == (5 * 10**8, 0, 1 << 30)
    assert (host["NetworkMode"], host["Binds"]) == ("none", [f"{home.path.parent}/data:/data:ro"])
    assert {"/workspace", "/root"} < set(host["Tmpfs"]) and not host.get("StorageOpt")
    assert all(mount["ReadOnly"] for mount in host["Mounts"])


async def test_chosen_variables_arrive_in_no_argument_list(home, engine):
    settings = {
        **DOCKER,
        "docker_forward_env": ["GITHUB_TOKEN", "TELEGRAM_BOT_TOKEN", "UNSET"],
        "docker_env": {"MODE": "it's\ntwo lines"},
    }
    async with driving(home, settings, {**engine.env, "GITHUB_TOKEN": "forwarded-value"}) as box:
        await box.output("env > all; cat /proc/[0-9]*/cmdline > lists")
        everything, lists = (await box.read("all")).decode(), await box.read("lists")
    assert "GITHUB_TOKEN=forwarded-value" in everything and "MODE=it's\ntwo lines" in everything
    assert BOT_TOKEN not in everything and "DOCKER_HOST" not in everything
    assert "forwarded-value" not in str([lists, engine.created, engine.executions])


async def test_only_this_homes_orphans_are_removed(home, engine, tmp_path):
    async with driving(home, DOCKER, engine.env) as box:
        await box.output("true")
        ((live, (asked, _)),) = engine.containers.items()
        orphan, foreign = live[:-1] + "x", "gatehouse-00000000-000000000000"
        copies = home.path / "sandboxes/docker/running" / orphan
        copies.mkdir()
        engine.containers[orphan] = asked, Jail(tmp_path / "orphan")
        engine.containers[foreign] = {"Labels": {"gatehouse.home": "x"}}, Jail(tmp_path / "other")
        async with driving(home, DOCKER, engine.env):
            assert set(engine.containers) == {live, foreign} and not copies.exists()


@pytest.mark.parametrize("fault", ["reach the Docker engine", "not on the gateway's", "is broken"])
async def test_a_failure_is_clear_and_nothing_runs_here(home, engine, tmp_path, fault):
    change = {
        "reach the Docker engine": {"DOCKER_HOST": engine.env["DOCKER_HOST"] + "-absent"},
        "not on the gateway's": {"PATH": str(tmp_path)},
    }.get(fault, {})
    async with driving(home, {**DOCKER, "docker_image": "broken"}, engine.env | change) as box:
        with pytest.raises(BackendError, match=fault):
            await box.run(f"touch {tmp_path}/ran")
    assert not (tmp_path / "ran").exists()
    assert not list(home.path.glob("sandboxes/docker/running/*"))


async def test_the_gate_is_told_of_a_writable_mount(home, engine):
    async with driving(home, {**DOCKER, "docker_volumes": ["~/a:/a"]}, engine.env) as box:
        assert (box.site.isolated, box.site.backend) == (False, "docker, not isolated")


async def test_owners_work_in_the_chosen_folder_and_so_are_not_isolated(home, engine, tmp_path):
    async with driving(home, {**DOCKER, "cwd": "~/project"}, engine.env) as box:
        await box.output("echo made > file")
        assert (tmp_path / "project/file").read_text() == "made\n"
        assert not (tmp_path / "project").stat().st_mode & 0o002
        assert (box.site.isolated, box.site.backend) == (False, "docker, not isolated")
        other = box.of("2002")
        assert await other.output("ls -A") == "" and other.site.isolated
        assert "project" not in box.backends.whereabouts(other.workspace)


@pytest.mark.parametrize("cwd", ["~", "~/.ssh/inner", "~/.config", "/", str(ROOT), "/workspace"])
async def test_a_chosen_folder_never_brings_credentials_or_the_gateway_in(home, engine, cwd):
    async with driving(home, {**DOCKER, "cwd": cwd}, engine.env) as box:
        told = box.backends.whereabouts(box.workspace)
        assert box.site.isolated and told.startswith(f"{home.path}/sandboxes/docker/owners/")
        assert ("terminal.cwd is not used" in told) is (cwd != "/workspace")


async def test_files_from_before_cwd_was_used_stay_in_sight_until_they_are_moved(home, engine):
    earlier = home.path / "sandboxes/docker/owners/workspace/earlier"
    earlier.mkdir(parents=True)
    async with driving(home, {**DOCKER, "cwd": "~/project"}, engine.env) as box:
        assert await box.output("ls") == "earlier" and box.site.isolated
        assert "Move them" in box.backends.whereabouts(box.workspace)
    earlier.rmdir()
    async with driving(home, {**DOCKER, "cwd": "~/project"}, engine.env) as box:
        assert box.backends.whereabouts(box.workspace).startswith(f"{box.workspace.root}, ")


async def test_status_follows_the_files_when_a_folder_is_chosen(home, engine, monkeypatch):
    for name, value in engine.env.items():
        monkeypatch.setenv(name, value)
    async with make_world(home, "telegram", terminal={**DOCKER, "cwd": ""}) as world:
        await world.start()
        await world.chat.say(world.owner, "!touch first")
        await world.chat.sees(world.owner, "exit 0")
        await world.chat.say(world.owner, "/status")
        own = home.path / "sandboxes/docker/owners/workspace"
        await world.chat.sees(world.owner, f"Files are in: {own}, ")
        assert (own / "first").exists()
        await world.stop()
        world.configure(terminal={"cwd": str(world.workspace)})
        await world.start()
        await world.chat.say(world.owner, "/status")
        await world.chat.sees(world.owner, f"Files are in: {world.workspace}, ")


@pytest.mark.parametrize(
    ("words", "isolated"),
    [
        ("", True),
        ("--gpus all --shm-size=1g --read-only -u 1000 --network agents", True),
        ("-v HOME/data:/data:ro -v models:/models:ro,z -v /scratch", True),
        ("-v HOME/data:/data", False),
        ("--volume=HOME/data:/data:rw", False),
        ("-v shared:/shared", False),
        ("-v HOME:/home:ro", False),
        ("-v HOME/link:/link:ro", False),
        ("-v HOME/.gatehouse:/home:ro", False),
        ("-v /var/run/docker.sock:/var/run/docker.sock:ro", False),
        ("-v HOME/pipe:/pipe:ro", False),
        ("--mount type=bind,source=/,target=/host", False),
        ("--read-only --privileged", False),
        ("--cap-add SYS_ADMIN", False),
        ("--security-opt seccomp=unconfined", False),
        ("--pid=host", False),
        ("--net=host", False),
        ("--network name=host", False),
        ("--network container:db", False),
        ("--device /dev/sda", False),
        ("--volumes-from db", False),
        ("--a-flag-from-the-future", False),
    ],
)
def test_only_known_harmless_arguments_count_as_isolated(home, tmp_path, words, isolated):
    (tmp_path / "data").mkdir()
    (tmp_path / "link").symlink_to(home.path)
    os.mkfifo(tmp_path / "pipe")
    arguments = tuple(words.replace("HOME", str(tmp_path)).split())
    assert is_isolated(TerminalSettings(docker_extra_args=arguments), [], home) is isolated


@pytest.mark.slow
async def test_a_look_finds_that_the_engine_has_failed_and_that_it_is_back(
    home, engine, monkeypatch
):
    async def failing(*_):
        return 500, {"message": "the engine is unwell"}

    async with driving(home, DOCKER, engine.env) as box:
        assert not box.backends.condition().fault
        with monkeypatch.context() as broken:
            broken.setattr(engine, "_answer", failing)
            await box.backends.look()
            assert "No command can run" in box.backends.condition().fault
        await box.backends.look()
        assert not box.backends.condition().fault
