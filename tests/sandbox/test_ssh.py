"""The ssh backend against a real OpenSSH server on loopback."""

import asyncio
import os
import pwd
import subprocess
import sys
from types import SimpleNamespace

import pytest

from approvals.actions import Place
from sandbox.base.backend import BackendError
from tests.ports import free_port
from tests.sandbox.contract import BEATING
from tests.sandbox.driver import driving
from tests.sandbox.remote_contract import RemoteContract
from tests.support import clean_env, program, until


def make_key(path):
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


@pytest.fixture
async def server(tmp_path):
    far, known, log = tmp_path / "far", tmp_path / "known hosts", tmp_path / "sshd.log"
    far.mkdir()
    make_key(tmp_path / "user")
    port = free_port()
    known.write_text(f"[127.0.0.1]:{port} {make_key(tmp_path / 'host')}")
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nPidFile none\nUsePAM no\n"
        f"AuthorizedKeysFile {tmp_path}/user.pub\nStrictModes no\nPasswordAuthentication no\n"
        f"AcceptEnv CONTRACT_*\nSetEnv HOME={far}\nPermitUserRC no\nMaxSessions 3\n"
        "KexAlgorithms curve25519-sha256\n"
    )
    sshd = subprocess.Popen([program("sshd"), "-D", "-E", log, "-f", tmp_path / "sshd_config"])
    try:
        await until(lambda: log.exists() and "listening" in log.read_text(), log.read_text)
        settings = {
            "backend": "ssh",
            "ssh_host": "127.0.0.1",
            "ssh_port": port,
            "ssh_user": pwd.getpwuid(os.getuid()).pw_name,
            "ssh_key": str(tmp_path / "user"),
            "ssh_known_hosts": str(known),
        }
        yield SimpleNamespace(far=far, known=known, log=log, settings=settings)
    finally:
        sshd.terminate()
        sshd.wait()


@pytest.fixture
def terminal(server):
    return server.settings


async def stops_growing(path):
    async with asyncio.timeout(30):
        size = None
        while size != (size := path.stat().st_size):
            await asyncio.sleep(0.5)


@pytest.mark.slow
class TestSsh(RemoteContract):
    mounts_files = False

    async def check_cleaned_up(self, box):
        await stops_growing(box.source.home.path.parent / "far/gatehouse-workspace/beats")


async def test_it_is_a_host_reached_over_one_connection(home, server, terminal):
    async with driving(home, {**terminal, "cwd": "~/my project"}) as box:
        site = box.site
        assert (site.place, site.has_host, site.isolated) == (Place.HOST, False, False)
        assert await box.output("pwd") == str(server.far / "my project")
        await box.of("2002").output("true")
        assert server.log.read_text().count("Accepted publickey") == 1
        more_than_the_server_allows = [box.output("sleep 0.5; echo ok") for _ in range(5)]
        assert await asyncio.gather(*more_than_the_server_allows) == ["ok"] * 5


async def test_a_variable_that_the_server_drops_is_reported(home, terminal):
    env = {"CONTRACT_A": "two\nlines", "OTHER": "b"}
    async with driving(home, {**terminal, "env_passthrough": list(env)}, env) as box:
        output = await box.output('echo "$CONTRACT_A" | wc -l')
    assert output == "[The SSH server dropped OTHER. It needs AcceptEnv OTHER.]\n2"


@pytest.mark.parametrize("fault", ["unknown", "changed", "wrong key", "no host", "an option"])
async def test_a_refusal_names_its_fix_and_runs_nothing(home, server, terminal, tmp_path, fault):
    other = make_key(tmp_path / "other")
    entry = f"[127.0.0.1]:{terminal['ssh_port']} {other}"
    known, change, fix = {
        "unknown": ("", {}, "is not known. Once, run `ssh -p"),
        "changed": (entry, {}, "has changed.*ssh-keygen -R"),
        "wrong key": (None, {"ssh_key": str(tmp_path / "other")}, "Set terminal.ssh_key"),
        "no host": (None, {"ssh_host": ""}, "needs terminal.ssh_host"),
        "an option": (None, {"ssh_user": "-V"}, "not a user and host"),
    }[fault]
    if known is not None:
        server.known.write_text(known)
    async with driving(home, {**terminal, **change}) as box:
        with pytest.raises(BackendError, match=fix):
            await box.run(f"touch {tmp_path}/ran")
    assert not (tmp_path / "ran").exists()


async def test_a_command_dies_with_a_gateway_that_is_killed(home, server, terminal):
    code = f"""
import asyncio
from core.home import Home
from tests.sandbox.driver import driving
async def main():
    async with driving(Home.find(), {terminal | {"lifetime_seconds": 1}!r}) as box:
        await box.run({BEATING!r})
asyncio.run(main())
"""
    gateway = subprocess.Popen([sys.executable, "-c", code], env=clean_env(home))
    beats = server.far / "gatehouse-workspace/beats"
    try:
        await until(beats.exists)
    finally:
        gateway.kill()
        gateway.wait()
    await stops_growing(beats)


@pytest.mark.slow
async def test_file_operations_leave_no_warning_in_the_log(home, terminal, server, caplog):
    async with driving(home, terminal) as box:
        for _ in range(60):
            await box.write(server.far / "a", b"a")
            assert await box.read(server.far / "a") == b"a"
    assert "child process" not in caplog.text
