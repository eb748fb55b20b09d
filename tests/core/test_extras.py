import asyncio
import json
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from core import extras, installer
from core.config.schema import Config
from core.config.security import SecuritySettings
from core.errors import GatehouseError
from tests.support import ROOT, until
from tests.venvs import Venv, wheel

FIRST_USE = """
import asyncio
from core import extras
from core.config.source import load
from core.home import Home

asyncio.run(extras.ensure("mcp", load(Home.find())))
import mcp
print(mcp.__file__)
"""


@pytest.fixture
def absent(monkeypatch):
    """An extra that is not installed."""
    monkeypatch.setitem(extras.EXTRAS, "absent", extras.Extra("", ("gatehouse-absent>=1",)))
    monkeypatch.setattr(extras, "_failures", {})
    return "absent"


def test_the_allowlist_is_the_projects_extras_and_names_no_place():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = {name: list(extra.requirements) for name, extra in extras.EXTRAS.items()}
    assert listed == project["optional-dependencies"]
    assert not any(Requirement(each).url for needs in listed.values() for each in needs)


@pytest.mark.parametrize("name", ["mpc", "requests", "--index-url=x", "mcp @ file:///x"])
async def test_only_listed_parts_can_be_asked_for(name):
    with pytest.raises(extras.FeatureUnavailable, match="no optional part"):
        await extras.ensure(name, Config())


async def test_opting_out_installs_nothing_and_does_not_name_the_setting(absent, monkeypatch):
    monkeypatch.setattr(installer, "install", None)
    config = Config(security=SecuritySettings(allow_lazy_installs=False))
    with pytest.raises(extras.FeatureUnavailable, match="gatehouse tools install absent") as error:
        await extras.ensure(absent, config)
    assert "allow_lazy" not in str(error.value)
    await extras.ensure("mcp", config)  # What is installed still works.


async def test_the_systems_python_is_never_changed(absent, monkeypatch):
    monkeypatch.setattr(sys, "prefix", sys.base_prefix)
    monkeypatch.setattr(installer, "run", None)
    with pytest.raises(extras.FeatureUnavailable, match="not in a virtual environment"):
        await extras.ensure(absent, Config())


async def test_callers_share_one_attempt_and_a_failure_is_tried_again_only_later(
    absent, monkeypatch
):
    attempts, finish = [], asyncio.Event()

    async def failing(*arguments):
        attempts.append(arguments)
        await finish.wait()
        raise GatehouseError("the index is down")

    monkeypatch.setattr(installer, "install", failing)
    callers = [asyncio.create_task(extras.ensure(absent, Config())) for _ in range(5)]
    await until(lambda: attempts)
    callers.pop(0).cancel()
    finish.set()
    errors = await asyncio.gather(*callers, extras.ensure(absent, Config()), return_exceptions=True)
    assert all("the index is down" in str(error) for error in errors)
    assert len(attempts) == 1

    extras._failures[absent] = (0, "the index is down")
    with pytest.raises(extras.FeatureUnavailable):
        await extras.ensure(absent, Config())
    assert len(attempts) == 2


async def test_the_installer_gets_the_operators_mirror_and_no_secret(monkeypatch):
    for name in ("TELEGRAM_BOT_TOKEN", "PIP_TARGET", "PYTHONPATH", "PIP_INDEX_URL"):
        monkeypatch.setenv(name, "x")
    seen = {line.partition("=")[0] for line in (await installer.run(["env"])).splitlines()}
    assert seen == {"PATH", "HOME", "LANG", "PIP_INDEX_URL"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pipx", "uv", "bare"])
def test_first_use_installs_into_our_own_environment_whatever_the_settings_say(home, kind):
    venv = Venv(home, kind)
    wheel(venv.wheels, "mcp", "2.4.0")
    wheel(venv.wheels, "mcp", "3.0.0")
    wheel(home.path, "mcp", "2.9.0")
    home.env.write_text(f"PIP_FIND_LINKS={home.path}\nUV_FIND_LINKS={home.path}\n")
    result = venv.python("-c", FIRST_USE, PIP_TARGET=str(home.path / "elsewhere"))
    assert result.stdout.splitlines()[-1:] == [str(venv.site / "mcp.py")], result.stderr
    assert (venv.site / "mcp-2.4.0.dist-info").exists()


@pytest.mark.slow
def test_only_the_operator_may_change_the_version_of_a_package_in_use(home):
    venv = Venv(home, "uv")
    for version in ("1.0", "2.0"):
        wheel(venv.wheels, "shared", version)
    venv.install("shared==1.0")
    wheel(venv.wheels, "mcp", "2.4.0", requires=["shared>=2"])
    refusal = venv.python("-c", FIRST_USE).stderr
    assert "FeatureUnavailable" in refusal and "shared>=2" in refusal
    assert (venv.site / "shared-1.0.dist-info").exists()

    assert "restart any running gateway" in venv.gatehouse("tools", "install", "mcp").stdout
    listed = json.loads(venv.gatehouse("tools", "--json").stdout)
    assert [each["name"] for each in listed if each["installed"]] == ["mcp"]
