import os
import plistlib
import pwd
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import GatehouseError
from core.home import Home
from gatehouse import service
from gatehouse.service.base import Options
from gatehouse.service.systemd import Systemd
from gateway.runtime import lock
from tests.harness import make_world
from tests.standins.supervisors import unit_words
from tests.support import need_root, program


def analyze(*words):
    return subprocess.run([program("systemd-analyze"), *words], capture_output=True, text=True)


@pytest.mark.parametrize("system", [False, True])
@pytest.mark.parametrize("no_sudo", [False, True])
def test_systemd_accepts_every_unit(tmp_path, system, no_sudo):
    home = Home(tmp_path / '100% "odd" \\ $HOME é')
    text = Systemd(home, system=system).render(Options(100, no_sudo=no_sudo, user="gatehouse"))
    unit = tmp_path / "gatehouse-gateway.service"
    unit.write_text(text)
    done = analyze("verify", "--recursive-errors=no", unit)
    assert (done.returncode, done.stderr) == (0, "")
    assert f"GATEHOUSE_HOME={home.path}" in unit_words(text, "Environment")
    assert int(unit_words(text, "TimeoutStopSec")[0]) > 100
    assert ("NoNewPrivileges" in text) is no_sudo
    breaks_the_sandbox = "RestrictNamespaces|RestrictSUIDSGID|ProcSubset|ProtectHostname"
    assert unit_words(text, "Delegate") == ["memory", "pids"]
    assert "\nProtectControlGroups" not in text
    assert not re.search(rf"(?m)^({breaks_the_sandbox}|ProtectKernel(Tunables|Logs))=", text)
    if system and no_sudo:
        assert analyze("security", "--offline=true", "--threshold=50", unit).returncode == 0


@pytest.mark.parametrize("platform", ["linux", pytest.param("darwin", marks=pytest.mark.slow)])
async def test_a_service_from_install_to_uninstall(
    home, gatehouse, supervisors, monkeypatch, platform
):
    async with make_world(home, "telegram") as world:
        monkeypatch.setattr(sys, "platform", platform)
        status, output = await gatehouse("gateway", "install")
        assert status == 0 and "receiving on telegram" in output and world.chat.connections
        file, first = service.find(home).path, lock.holder(home)
        assert supervisors.path in file.read_text() and world.chat.token not in file.read_text()
        if platform == "darwin":
            job = plistlib.loads(file.read_bytes())
            assert job["KeepAlive"] == {"SuccessfulExit": False}
            assert job["ProgramArguments"][-1] == "--launchd"
        else:
            assert "Warning" not in output
            assert f"loginctl --no-ask-password enable-linger {os.getuid()}" in supervisors.calls
        assert (await gatehouse("gateway", "start"))[0] == 0 and lock.holder(home) == first

        world.chat.revoke_token()
        status, output = await gatehouse("gateway", "restart")
        assert status == 1 and "telegram is not receiving" in output
        assert lock.holder(home) not in (first, None)
        assert (await gatehouse("gateway", "uninstall"))[0] == 0
        assert lock.holder(home) is None and not file.exists() and home.config.exists()


async def test_install_says_what_the_service_would_lack(gatehouse, supervisors, monkeypatch):
    supervisors.refuse("enable-linger")
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "1:only-in-this-shell")
    status, output = await gatehouse("gateway", "install", "--no-start")
    assert status == 0 and f"sudo loginctl enable-linger {os.getuid()}" in output
    assert "will not have TELEGRAM_BOT_TOKEN" in output and "only-in-this-shell" not in output


async def test_nothing_is_installed_without_a_manager_or_on_bad_settings(
    home, gatehouse, supervisors
):
    supervisors.refuse("daemon-reload")
    status, output = await gatehouse("gateway", "install")
    assert status == 1 and "Access denied" in output and "gateway run" in output
    home.config.write_text("approvals: {mdoe: off}\n")
    assert (await gatehouse("gateway", "install"))[0] == 78
    assert service.find(home) is None
    assert "gateway install" in (await gatehouse("gateway", "start"))[1]


async def test_each_profile_has_its_unit_and_no_home_takes_anothers(home, gatehouse, monkeypatch):
    home.named("work").create()
    await gatehouse("gateway", "install", "--no-start")
    await gatehouse("--profile", "work", "gateway", "install", "--no-start")
    assert service.find(home).name == "gatehouse-gateway.service"
    assert service.find(home.named("work")).name == "gatehouse-gateway-work.service"
    monkeypatch.setenv("GATEHOUSE_HOME", str(home.path.parent / "elsewhere"))
    status, output = await gatehouse("gateway", "install", "--no-start")
    assert status == 1 and "serves another home" in output
    await gatehouse("gateway", "uninstall")
    assert service.find(home)


async def test_installing_again_keeps_the_options_until_they_are_negated(home, gatehouse):
    for flags, expected in (
        (("--no-sudo", "--all-profiles"), [True, True]),
        ((), [True, True]),
        (("--sudo",), [False, True]),
        (("--no-all-profiles",), [False, False]),
    ):
        assert (await gatehouse("gateway", "install", "--no-start", *flags))[0] == 0
        unit = service.find(home).path.read_text()
        assert ["NoNewPrivileges" in unit, "--all-profiles" in unit] == expected


async def test_no_profile_gets_two_services(home, gatehouse):
    (work := home.named("work")).create()
    install = ("gateway", "install", "--no-start")
    await gatehouse("-p", "work", *install)
    status, output = await gatehouse("-p", "default", *install, "--all-profiles")
    assert status == 1 and "gatehouse-gateway-work.service" in output
    await gatehouse("-p", "work", "gateway", "uninstall")

    await gatehouse("-p", "default", *install, "--all-profiles")
    for words in (install, *(("gateway", verb) for verb in ("start", "restart", "uninstall"))):
        status, output = await gatehouse("-p", "work", *words)
        assert status and "gatehouse-gateway.service serves every profile" in output
    assert "default gateway restart" in (await gatehouse("-p", "work", "gateway", "status"))[1]
    assert service.find(home) and not service.find(work)


async def test_start_leaves_alone_a_gateway_that_runs_outside_the_service(world, gatehouse):
    status, output = await gatehouse("gateway", "install")
    assert status == 1 and f"process {os.getpid()}" in output and "outside the service" in output


async def test_a_system_service_runs_as_the_owner_of_its_home(home, gatehouse, supervisors):
    need_root()
    home.config.write_text("timezone: UTC\n")
    install = ("gateway", "install", "--system", "--no-start")
    assert "should not run as root" in (await gatehouse(*install))[1]
    assert "does not own" in (await gatehouse(*install, "--run-as", "nobody"))[1]
    os.chown(home.path, pwd.getpwnam("nobody").pw_uid, -1)
    assert (await gatehouse(*install, "--run-as", "nobody"))[0] == 0
    assert "\nUser=nobody\n" in service.find(home).path.read_text()
    assert "systemctl enable gatehouse-gateway.service" in supervisors.calls


@pytest.mark.slow
async def test_one_service_for_all_profiles_waits_for_each(home, gatehouse):
    work = home.named("work")
    work.create()
    work.config.write_text("gateway: {http_port: 0}\n")
    home.config.write_text("gateway: {http_port: 0}\n")
    assert "Profile work" in (await gatehouse("gateway", "install", "--all-profiles"))[1]
    assert lock.holder(home) == lock.holder(work) is not None
    assert "stop together" in (await gatehouse("--profile", "work", "gateway", "stop"))[1]


@given(st.text(st.sampled_from("a \"'\\%$#;=[]é\n\r"), min_size=1, max_size=12))
def test_a_folders_name_stays_text_in_a_unit_or_is_refused(name):
    home = Home(Path("/srv", name))
    unit = Systemd(home, system=False)
    if not name.isprintable():
        with pytest.raises(GatehouseError, match="cannot hold"):
            unit.render(Options(8))
        return
    text = unit.render(Options(8))
    assert unit_words(text, "Environment")[0] == f"GATEHOUSE_HOME={home.path}"
    assert not re.search(r"(?m)\\$", text)  # That would join a line to the next.
