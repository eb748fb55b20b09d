"""No engine runs here, so the Dockerfile's own steps are run with their paths moved."""

import asyncio
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from core.home import Home
from tests.harness import make_world
from tests.support import ROOT, need_root, program

AS_THE_IMAGES_USER = ["setpriv", "--reuid=10000", "--regid=10000", "--clear-groups"]


def instructions(root=""):
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
    text = re.sub(r"/opt/gatehouse|/data\b", lambda path: f"{root}{path[0]}", text)
    found = {}
    for name, rest in re.findall(r"(?m)^([A-Z]+) (.*)", text):
        found.setdefault(name, []).append(rest)
    return found


def test_the_dockerfile_passes_its_linter():
    done = subprocess.run(
        [program("hadolint"), ROOT / "Dockerfile"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")


def test_the_compose_file_keeps_the_images_one_volume_and_publishes_nothing():
    service = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]["gatehouse"]
    assert [each.split(":")[1] for each in service["volumes"]] == instructions()["VOLUME"]
    assert (ROOT / "deploy" / service["build"] / "Dockerfile").exists()
    assert not {"ports", "privileged", "user"} & service.keys()


@pytest.fixture
def image():
    need_root()
    program("hadolint")  # The script that installs it also fetches the wheels.
    with tempfile.TemporaryDirectory() as folder:  # Unlike tmp_path, uid 10000 can enter it.
        root = Path(folder)
        root.chmod(0o755)
        (root / "src").mkdir()
        for name in re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()):
            copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
            copy(ROOT / name, root / "src" / name)
        env = {
            "PATH": f"{ROOT}/.tools/image/bin:{os.defpath}",
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(ROOT / ".tools/image/wheels"),
            "PIP_COMPILE": "0",
            "PIP_QUIET": "1",
        }
        for step in instructions(root)["RUN"]:
            if "apt-get" not in step:
                subprocess.run(["sh", "-c", step], cwd=root / "src", env=env, check=True)
        shutil.rmtree(root / "src")
        yield root


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_the_image_serves_as_its_own_user_and_root_can_pair(image, home):
    steps = instructions(image)
    assert steps["USER"] == ["10000:10000"]
    settings = shlex.split(steps["ENV"][0].replace("$PATH", os.defpath))
    env = dict(each.split("=", 1) for each in settings)
    entry, command = json.loads(steps["ENTRYPOINT"][0]), json.loads(steps["CMD"][0])
    probe = json.loads(steps["HEALTHCHECK"][0].partition("CMD")[2])
    inside = Home(Path(env["GATEHOUSE_HOME"]))
    where = {"env": env, "cwd": steps["WORKDIR"][-1]}
    program("tini")

    async def execute(*argv):
        return await asyncio.to_thread(
            subprocess.run, argv, capture_output=True, text=True, **where
        )

    async with make_world(home, "telegram") as world:
        setting = ("platforms.telegram.base_url", world.chat.settings()["base_url"])
        for words in (
            ("config", "set", *setting),
            ("config", "set", "gateway.http_port", "0"),
            ("setup", "--platform", "telegram", "--token", world.chat.token),
        ):
            done = await execute("gatehouse", *words)
            assert done.returncode == 0, done.stderr
        assert "no test command was tried" in done.stdout
        assert (await execute(*AS_THE_IMAGES_USER, *probe)).returncode == 3
        assert "Nobody" in (await execute("gatehouse", "pairing", "list")).stdout

        gateway = await asyncio.create_subprocess_exec(
            *AS_THE_IMAGES_USER, *entry, *command, **where
        )
        try:
            await world.chat.say(world.owner, "hi")
            code = (await world.chat.sees(world.owner, "pairing approve")).text.split()[-1]
            assert (
                await execute("gatehouse", "pairing", "approve", "telegram", code)
            ).returncode == 0
            await world.chat.sees(world.owner, "You are the owner")
            await world.chat.say(world.owner, "!echo $(id -u) $PWD")
            await world.chat.sees(world.owner, f"10000 {env['TERMINAL_CWD']}")
            assert (await execute(*AS_THE_IMAGES_USER, *probe)).returncode == 0
            assert (
                "Type=notify"
                in (await execute("gatehouse", "gateway", "install", "--print")).stdout
            )
            assert "uid 10000" in (await execute("gatehouse", "doctor", "--offline")).stdout
            assert {path.lstat().st_uid for path in inside.path.parent.rglob("*")} == {10000}
        finally:
            gateway.send_signal(signal.SIGTERM)
            assert await gateway.wait() == 0
