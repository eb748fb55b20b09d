"""The adapter in docs/adapters.md, installed by entry point and run by the real program."""

import re
import socket
import time
import tomllib

import aiohttp
import pytest
import yaml
from aiohttp import web

from tests.harness import make_world
from tests.ports import free_port
from tests.support import ROOT, serve, until

PAGE = (ROOT / "docs/adapters.md").read_text()
FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))


def install(site):
    """Lay the package out as an installer would."""
    project = tomllib.loads(FILES["pyproject.toml"])["project"]
    (record := site / "acme_adapter-1.0.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    ((group, points),) = project["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (record / "entry_points.txt").write_text("\n".join(lines))
    (site / "acme_adapter.py").write_text(FILES["acme_adapter.py"])


@pytest.fixture
async def service():
    replies = []

    async def take(request):
        replies.append(await request.json())
        return web.Response()

    app = web.Application()
    app.router.add_post("/", take)
    runner, url = await serve(app)
    yield url, replies
    await runner.cleanup()


def test_the_example_is_short_and_uses_only_the_offered_api():
    source = FILES["acme_adapter.py"]
    assert len(source.splitlines()) < 80
    imported = set(re.findall(r"^(?:from|import) (\S+)", source, re.MULTILINE))
    assert imported == {"asyncio", "aiohttp", "msgspec", "gatehouse"}


@pytest.mark.slow
async def test_the_example_carries_a_guarded_command_across_a_kill(home, tmp_path, service):
    (url, replies), port = service, free_port()
    install(site := tmp_path / "site")
    acme = yaml.safe_load(FILES["config.yaml"])["platforms"]["acme"]
    acme |= {"base_url": url, "extra": {"port": port}}

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    async def start():
        await world.spawn(PYTHONPATH=f"{ROOT}:{site}")
        await until(is_listening, lambda: world.output)

    async def post(text, user="ana", token=acme["token"]):
        body = {"id": f"{user}/{text}", "user": user, "text": text, "time": time.time()}
        where = {"url": f"http://127.0.0.1:{port}/", "headers": {"X-Token": token}}
        async with aiohttp.request("POST", json=body, **where) as response:
            return response.status, await response.text()

    async def sees(text):
        return await until(
            lambda: next((reply["text"] for reply in replies if text in reply["text"]), None),
            lambda: f"{replies}\n{world.output}",
        )

    async with make_world(home, platforms={"acme": acme}) as world:
        job = world.job()
        await start()
        world.model.hold()
        assert (await post(f"run: {job.command}"))[0] == 200
        await world.kill()
        world.model.release()
        await start()
        approve = re.search(r"/approve \w+", await sees("Approval needed"))[0]

        assert await post(approve, token="a guess") == (401, "X-Token is wrong.")
        assert await post(5) == (400, "Expected `str`, got `int` - at `$.text`")
        await post(approve, user="stranger")
        await sees("pairing code")
        assert job.runs == 0
        await post(approve)
        await sees("exit 0")
        assert job.runs == 1
