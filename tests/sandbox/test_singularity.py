"""The singularity backend against real Apptainer, which runs as an ordinary user."""

import asyncio
import os
import pwd
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest

from core.home import Home
from tests.sandbox.driver import driving
from tests.sandbox.remote_contract import SandboxContract
from tests.support import need_root, program

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site():
    """An `apptainer` that drops to `nobody`, and an image of busybox, where that user can reach."""
    need_root()
    real, busybox, user = program("apptainer"), program("busybox"), pwd.getpwnam("nobody")
    with TemporaryDirectory() as name:
        folder, bare = Path(name), Path(name, "bare")
        for inner in ("bin", "etc", "workspace", "root"):
            (bare / inner).mkdir(parents=True)
        shutil.copy(busybox, bare / "bin")
        for applet in subprocess.check_output([busybox, "--list"], text=True).split():
            if applet != "busybox":
                (bare / "bin" / applet).symlink_to("busybox")
        for file in ("passwd", "group"):
            (bare / "etc" / file).touch()
        wrapper = folder / "apptainer"
        wrapper.write_text(
            f"#!/bin/sh\nchown -R {user.pw_uid} {folder}/homes 2>/dev/null\n"
            f"export HOME={folder} APPTAINER_CONFIGDIR={folder}/config LEAK=from-the-caller\n"
            f"exec setpriv --reuid {user.pw_uid} --regid {user.pw_gid} --clear-groups "
            f'{os.path.realpath(real)} "$@"\n'
        )
        wrapper.chmod(0o755)
        (folder / "homes").mkdir()
        subprocess.run(["chown", "-R", str(user.pw_uid), folder], check=True)
        subprocess.run([wrapper, "build", "--sandbox", "image", "bare"], cwd=folder, check=True)
        yield folder


class TestApptainer(SandboxContract):
    @pytest.fixture
    def home(self, home, site):
        with TemporaryDirectory(dir=site / "homes") as name:
            yield Home(Path(name))

    @pytest.fixture
    def terminal(self, site):
        return {"backend": "singularity", "singularity_image": str(site / "image")}

    @pytest.fixture
    def env(self, site):
        return {"PATH": f"{site}:{os.defpath}"}

    @pytest.fixture
    def far(self, site):
        def instances(*words):
            return subprocess.check_output([site / "apptainer", "instance", *words], cwd="/")

        def names():
            return [word for word in instances("list").split() if word.startswith(b"gatehouse-")]

        return SimpleNamespace(
            running=lambda: len(names()),
            vanish=lambda: asyncio.to_thread(instances, "stop", "--force", *names()),
        )

    async def test_it_is_contained(self, home, terminal, env):
        async with driving(home, {**terminal, "network": False}, env) as box:
            assert await box.output('echo "[$LEAK]"') == "[]"
            assert (await box.run(f"ls {home.path}/config.yaml")).status
            assert await box.output("grep -c : /proc/net/dev") == "1"
            assert await box.output("grep -l 'py[t]est' /proc/[0-9]*/cmdline | wc -l") == "0"
