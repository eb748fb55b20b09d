"""A sandbox is never lost quietly."""

import pytest

from approvals.actions import Action, Kind, Place
from approvals.classifier.policy import assess
from core.config.source import ConfigSource
from core.errors import ConfigError
from gateway.services.doctor import parts
from sandbox import trial
from sandbox.base.backend import BackendError
from sandbox.local import availability, confinement, remedies
from sandbox.owner_site import site_from_shell
from tests.sandbox.breakable import Breakable
from tests.sandbox.driver import configure, driving
from tests.support import until

REFUSED = "bwrap: setting up uid map: Permission denied"


@pytest.fixture
def bwrap(tmp_path_factory, monkeypatch):
    return Breakable(tmp_path_factory.mktemp("bin"), monkeypatch)


def host_reason(box, kind, text="ls"):
    return assess(Action(kind, "test", text), box.site, box.source.current).host_reason


async def test_a_machine_that_never_had_one_runs_on_the_host_and_says_so(home, bwrap):
    bwrap.fail(REFUSED)
    async with driving(home) as box:
        assert (box.site.place, box.site.fault) == (Place.HOST, False)
        assert box.backends.notice.startswith("NO SANDBOX") and "uid map" in box.backends.notice
        assert await box.output("echo ran") == "ran"
        bwrap.mend()
        await until(lambda: box.site.place is Place.SANDBOX)
        assert not box.backends.notice
        await until((home.path / availability.RECORD).exists)


async def test_one_that_is_lost_while_running_is_a_fault_until_it_is_mended(home, bwrap):
    async with driving(home) as box:
        assert not box.backends.notice and not host_reason(box, Kind.COMMAND)
        bwrap.fail(REFUSED)
        with pytest.raises(BackendError, match="sandbox not working"):
            await box.run("touch ran")
        assert "STOPPED WORKING" in box.backends.notice and "uid map" in box.backends.notice
        assert "stopped working" in host_reason(box, Kind.COMMAND)
        bwrap.mend()
        await until(lambda: not box.site.fault)
        assert await box.output("ls") == "" and not box.backends.notice


async def test_a_look_that_raises_does_not_end_the_looking(home, bwrap, monkeypatch):
    bwrap.fail(REFUSED)
    detect, faults = confinement.detect, [RuntimeError("can't start new thread")]

    def raises_once():
        if faults:
            raise faults.pop()
        return detect()

    async with driving(home) as box:
        monkeypatch.setattr(confinement, "detect", raises_once)
        await until(lambda: not faults)
        bwrap.mend()
        await until(lambda: box.site.place is Place.SANDBOX)


@pytest.fixture
async def lost(home, bwrap):
    async with driving(home):
        bwrap.fail(REFUSED)
    async with driving(home) as box:
        yield box


async def test_after_a_loss_all_that_used_the_sandbox_asks_for_the_host(lost):
    assert host_reason(lost, Kind.COMMAND) and host_reason(lost, Kind.CODE)
    assert not assess(Action(Kind.COMMAND, "t", "ps"), lost.site, lost.source.current).host_query
    assert not host_reason(lost, Kind.READ)  # Such as a web page.
    guard = await lost.backends.path_guard(lost.workspace)
    for verb in ("Read", "Write"):
        assert guard.judge("notes", verb).place is Place.HOST
        assert guard.judge(str(lost.source.home.env), verb).blocked


async def test_after_a_loss_only_what_was_granted_the_host_runs(lost):
    for attempt in (
        lost.run("touch ran"),
        lost.run("open('ran', 'w')", kind=Kind.CODE),
        lost.write("ran", b""),
        lost.child("touch ran"),
    ):
        with pytest.raises(BackendError, match="not working"):
            await attempt
    assert await lost.output("ls; echo host", place=Place.HOST) == "host"


async def test_after_a_loss_the_host_still_distrusts_the_workspace(home, bwrap, monkeypatch):
    async with driving(home) as box:
        await box.output("printf '#!/bin/sh\\necho planted' > uname; chmod +x uname")
    bwrap.fail(REFUSED)
    monkeypatch.setenv("PATH", f"{box.workspace.root}:/usr/bin:/bin")
    async with driving(home) as box:
        assert await box.output("uname", place=Place.HOST) == "Linux"


async def test_off_ends_the_fault_and_required_does_not_start(home, lost):
    configure(home, {"sandbox": "off"})
    assert (lost.site.place, lost.site.fault, lost.backends.notice) == (Place.HOST, False, "")
    with pytest.raises(ConfigError, match="uid map"):
        async with driving(home, {"sandbox": "required"}):
            pass


def test_check_sees_the_same_fault(home, bwrap):
    configure(home, {})
    assert not site_from_shell(ConfigSource(home), "/").fault
    assert not (home.path / availability.RECORD).exists()
    (home.path / availability.RECORD).write_text("bubblewrap\n")
    bwrap.fail(REFUSED)
    assert site_from_shell(ConfigSource(home), "/").fault


async def test_falling_back_to_landlock_is_told_too(home, bwrap, monkeypatch):
    monkeypatch.setattr(confinement, "landlock_version", lambda: confinement.OLDEST_ABI)
    async with driving(home) as box:
        bwrap.fail(REFUSED)
        with pytest.raises(BackendError, match="Try again"):
            await box.run("true")
        assert "now Landlock" in box.backends.notice
        assert (await box.run(f"cat {home.env}")).status == 1


async def test_doctor_fails_with_the_real_error(lost):
    (check,) = await parts.sandbox(lost.source, None)
    assert check.state == "failure" and REFUSED in check.fix


async def test_the_trial_tells_whether_a_command_can_read_the_keys(home, bwrap):
    async def tried(**terminal):
        configure(home, terminal)
        check = await trial.read_the_keys(ConfigSource(home))
        return check.state, "CAN read" in check.detail, REFUSED in check.fix

    bwrap.fail(REFUSED)
    assert await tried() == ("failure", True, True)
    bwrap.mend()
    assert await tried() == ("ok", False, False)
    assert await tried(sandbox="off") == ("warning", True, False)
    bwrap.fail(REFUSED)
    assert await tried() == ("failure", False, True)


@pytest.mark.parametrize(
    ("error", "facts", "step"),
    [
        (REFUSED, {"kernel/apparmor_restrict_unprivileged_userns": 1}, "apparmor_parser -r"),
        (
            "bwrap: No permissions to create a new namespace, likely because. See <link>.",
            {"kernel/unprivileged_userns_clone": 0},
            "kernel.unprivileged_userns_clone=1",
        ),
        (
            "bwrap: Creating new namespace failed: nesting depth exceeded (ENOSPC)",
            {"user/max_user_namespaces": 0, "kernel/apparmor_restrict_unprivileged_userns": 1},
            "user.max_user_namespaces=15000",
        ),
        ("bwrap: Creating new namespace failed (ENOSPC)", {}, "too low"),
        ("bwrap: No permissions to create new namespace", {"container": 1}, "seccomp=unconfined"),
        ("bwrap: No permissions to create new namespace", {}, "RestrictNamespaces"),
        ("bwrap: Can't mount proc on /proc", {"container": 1}, "systempaths=unconfined"),
        ("bwrap: Can't mount proc on /proc", {}, "ProtectKernelTunables"),
        ("bwrap: Unknown option --perms", {}, "0.5 or later"),
        ("bwrap: Unable to apply mount flags: remount: No such device", {}, "findmnt"),
        ("bwrap: Out of memory", {"kernel/apparmor_restrict_unprivileged_userns": 1}, "Mend that"),
    ],
)
def test_the_advice_follows_from_the_error(tmp_path, monkeypatch, error, facts, step):
    monkeypatch.setattr(remedies, "SYSCTLS", tmp_path)
    monkeypatch.setattr(remedies, "CONTAINER_MARKS", [tmp_path / "container"])
    for name, value in facts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    cause, _, fix = remedies.for_error(error).partition(". ")
    assert error[:40] in cause and step in fix
