"""Everything that a release offered is still offered."""

import tomllib
from pathlib import Path

import pytest

from tests.compatibility import offered
from tests.harness import make_world
from tests.support import ROOT, until

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/names.txt"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def test_the_first_release_is_on_record():
    assert RELEASES[0].name == "0.1.0"


def test_this_code_does_not_pass_for_a_recorded_release():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert version not in [release.name for release in RELEASES]


@each_release
def test_every_released_command_flag_key_and_python_name_is_kept(release):
    promised = set((release / "names.txt").read_text().splitlines())
    assert sorted(promised - set(offered.names())) == []


@each_release
async def test_every_released_route_answers_as_it_did(home, release):
    promised = dict(
        line.rsplit(" ", 1) for line in (release / "routes.txt").read_text().splitlines()
    )
    async with make_world(home, "telegram") as world:
        servers = offered.open_side_servers(world)
        await world.start()
        servers["gateway"] = home.url.read_text()
        await world.chat.say(world.owner, "ready?")
        await until(lambda: world.chat.messages)
        assert {route: str(await offered.answer(servers, route)) for route in promised} == promised
        for server, path in (
            ("gateway", "/console/api/x"),
            ("gateway", "/x"),
            ("api_server", "/x"),
        ):
            assert await offered.answer(servers, f"{server} GET {path}") == 404
