"""The real Claude Code, Codex and Gemini CLI, answered from Telegram."""

import sys
from pathlib import Path

import pytest

from gatehouse.hooks.programs import PROGRAMS
from tests.standins.coding import Claude, Codex, Gemini
from tests.support import until

pytestmark = pytest.mark.slow


async def hooked(world, kind):
    coder = kind(world.home.path.parent, world.workspace)
    installed = await world.cli("hook", "install", coder.name)
    assert installed.returncode == 0, installed.stderr
    return coder


async def returned(coder, count):
    await until(lambda: len(coder.results) >= count, coder.output.read_text, seconds=80)
    return coder.results[count - 1]


@pytest.mark.parametrize("kind", [Claude, Codex, Gemini])
async def test_only_a_tap_on_allow_lets_a_dangerous_command_run(world, kind):
    coder = await hooked(world, kind)
    allowed, denied, expired = (world.job() for _ in range(3))
    settings = world.workspace / f".{coder.name}/{PROGRAMS[coder.name].files[0].split('/')[-1]}"
    coder.calls = [
        coder.shell("touch harmless"),
        coder.write(world.workspace / "notes.txt", "hello"),
        coder.write(settings, "{}"),
        *(coder.shell(job.command) for job in (allowed, denied, expired)),
    ]
    coder.before = lambda number: world.configure(approvals={"timeout": 3 if number == 5 else 300})
    async with coder.running() as process:
        await returned(coder, 2)
        assert (world.workspace / "harmless").exists(), coder.results
        assert (world.workspace / "notes.txt").read_text().strip() == "hello"

        await world.chat.press(world.owner, await world.card(world.owner, str(settings)), "deny")
        assert "said no" in await returned(coder, 3)

        card = await world.card(world.owner, allowed.command)
        assert PROGRAMS[coder.name].title in card.text and str(world.workspace) in card.text
        assert allowed.runs == 0
        await world.chat.press(world.owner, card, "once")
        await world.chat.press(world.owner, await world.card(world.owner, denied.command), "deny")
        assert "said no" in await returned(coder, 5)
        assert "Nobody answered in time" in await returned(coder, 6)
        await process.wait()
    assert [job.runs for job in (allowed, denied, expired)] == [1, 0, 0]
    assert not settings.exists()


@pytest.mark.parametrize("kind", [Claude, Codex, Gemini])
async def test_nothing_runs_while_the_gateway_is_stopped_or_the_hook_is_gone(world, kind):
    coder, job = await hooked(world, kind), world.job()
    await world.stop()
    coder.calls = [coder.shell(job.command), coder.write(world.workspace / "notes.txt", "hello")]
    async with coder.running() as process:
        await returned(coder, 2)
        await process.wait()
    assert all("cannot be reached" in result for result in coder.results), coder.results

    path = Path(PROGRAMS[coder.name].settings()[0])
    path.write_text(path.read_text().replace(sys.executable, "/no/such/python"))
    coder.results = []
    async with coder.running() as process:
        await returned(coder, 2)
        await process.wait()
    assert all("did not allow" in result for result in coder.results), coder.results
    assert job.runs == 0 and not (world.workspace / "notes.txt").exists()


async def test_only_a_persons_yes_spares_claude_codes_own_question(world):
    coder, job, forbidden = await hooked(world, Claude), world.job(), world.job()
    own_rules = ("--disallowedTools", "Bash(touch forbidden)")
    coder.arguments = (*coder.arguments[: coder.arguments.index("--allowedTools")], *own_rules)
    commands = ("touch harmless", job.command, f"touch forbidden; {forbidden.command}")
    coder.calls = list(map(coder.shell, commands))
    async with coder.running():
        result = await returned(coder, 1)
        assert world.query("SELECT state FROM client_requests")[0] == ("allowed",)
        for each in (job, forbidden):
            await world.chat.press(world.owner, await world.card(world.owner, each.command), "once")
        await returned(coder, 3)
    assert "gatehouse:" not in result and not (world.workspace / "harmless").exists()
    assert (job.runs, forbidden.runs) == (1, 0), coder.results
