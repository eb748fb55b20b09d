"""The real Hermes Agent and Gemini CLI behind Telegram, each against a scripted model."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import yaml

from tests.harness import make_world
from tests.standins import gemini
from tests.standins.model import KEY, MODEL, Step
from tests.support import program

pytestmark = pytest.mark.slow


@asynccontextmanager
async def hermes(world, state):
    model = {"provider": "custom", "base_url": world.model.settings()["base_url"]}
    settings = {
        "model": {**model, "default": MODEL, "api_key": KEY, "context_length": 128_000},
        "approvals": {"mode": "manual"},
        "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        "model_catalog": {"enabled": False},
    }
    (state / "config.yaml").write_text(yaml.safe_dump(settings))
    command = Path(program("hermes-python")).parents[1] / "hermes/bin/hermes-acp"
    yield {"command": str(command), "state_env": ["HERMES_HOME"]}, {}


@asynccontextmanager
async def gemini_cli(world, state):
    def follow_orders(body):
        last = body["contents"][-1]["parts"][-1]
        if (order := last.get("text", "").rpartition("\n")[2]).startswith("run: "):
            return Step(calls=[("run_shell_command", {"command": order.removeprefix("run: ")})])
        if order.startswith("tool: "):
            _, name, arguments = order.split(" ", 2)
            return Step(calls=[(name, json.loads(arguments))])
        return Step(f"result: {gemini.results(body)[-1:]}")

    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    (state / ".gemini").mkdir()
    (state / ".gemini/settings.json").write_text(json.dumps(settings))
    agent = {"command": program("gemini"), "args": ["--acp", "--model", "gemini-2.5-pro"]}
    model = await gemini.GeminiStandIn().start()
    model.answer = follow_orders
    env = {
        "GOOGLE_GEMINI_BASE_URL": model.url,
        "GEMINI_API_KEY": "made-up-gemini-key",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }
    try:
        yield agent, env
    finally:
        await model.stop()


@pytest.mark.parametrize("real", [hermes, gemini_cli])
async def test_only_a_tap_lets_the_command_run(home, tmp_path, real):
    (state := tmp_path / "state").mkdir()
    async with make_world(home, "telegram") as world, real(world, state) as (agent, env):
        # Whatever else it tries to fetch goes to a server of ours, which proxies nothing.
        env |= {"HTTPS_PROXY": world.model.url.removesuffix("/v1"), "NO_PROXY": "127.0.0.1"}
        home.env.write_text("".join(f"{name}={value}\n" for name, value in env.items()))
        agent |= {"state": str(state), "env": list(env)}
        world.configure(agent={"kind": "acp", "acp": agent})
        await world.spawn()

        async def ask():
            job = world.job()
            await world.chat.say(world.owner, f"run: {job.command}")
            return job, await world.card(world.owner, job.command)

        note = world.workspace / "note.txt"
        write = {"path" if real is hermes else "file_path": str(note), "content": "hello"}
        await world.chat.say(world.owner, f"tool: write_file {json.dumps(write)}")
        await world.chat.sees(world.owner, "result:")
        await world.idle()
        assert note.exists(), world.chat.screen(world.owner)
        assert note.read_text() == "hello" and world.audit()

        jobs = []
        for label in ("once", "deny"):
            job, card = await ask()
            assert job.runs == 0
            await world.chat.press(world.owner, card, label)
            await world.idle()
            jobs.append(job)

        world.configure(approvals={"timeout": 1})
        jobs.append(job := world.job())
        await world.chat.say(world.owner, f"run: {job.command}")
        await world.chat.sees(world.owner, "Nobody answered in time")

        world.configure(approvals={"timeout": 1800})
        job, card = await ask()
        await world.kill()
        await world.chat.press(world.owner, card, "once")
        await world.start()
        await world.chat.sees(world.owner, "The gateway stopped during this turn")

        assert [each.runs for each in (*jobs, job)] == [1, 0, 0, 0]
        states = [state for (state,) in world.query("SELECT state FROM requests")]
        assert sorted(states) == ["cancelled", "claimed", "denied", "expired"]
