"""A workspace that one profile chose is out of sight of the others, owners included."""

import tempfile
from pathlib import Path

import pytest

from core.home import Home
from tests.sandbox.driver import driving


@pytest.fixture
def homes(monkeypatch):
    """Outside /tmp, all of which a sandbox hides."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        monkeypatch.setenv("HOME", folder)
        first = Home(Path(folder, ".gatehouse"))
        first.named("second").create()
        for name in ("one", "two", "two/inner", "plain"):
            Path(folder, name).mkdir()
            Path(folder, name, "file").write_text(f"{name}\n")
        yield first, first.named("second")


async def seen(box):
    command = "cat ~/{one,two,two/inner,plain}/file 2>/dev/null"
    return (await box.run(command)).output.split()


async def test_each_sees_only_its_own_even_before_the_other_has_run(homes, mechanism):
    first, second = homes
    second.config.write_text("terminal: {cwd: ~/two}\n")
    async with driving(first, {"cwd": "~/one"}) as box:
        assert await seen(box) == ["one", "plain"]
        assert await seen(box.of("2")) == ["plain"]
        async with driving(second, {"cwd": "~/two"}) as other:
            assert await seen(other) == ["two", "two/inner", "plain"]
        second.config.write_text("terminal: {broken\n")
        assert await seen(box) == ["one", "plain"]


@pytest.mark.parametrize(
    ("settings", "visible"),
    [
        ({"cwd": "~/two"}, ["two", "two/inner"]),
        ({"cwd": "~/two/inner"}, ["two/inner"]),
        ({"readable": ["~/two"]}, ["two", "two/inner"]),
    ],
)
async def test_what_a_profile_chose_for_itself_stays_open(homes, mechanism, settings, visible):
    first, second = homes
    second.config.write_text("terminal: {cwd: ~/two}\n")
    async with driving(first, settings) as box:
        assert await seen(box) == ["one", *visible, "plain"]
        assert await box.output("echo fine > new && cat new") == "fine"
