"""The cloud backends: each real SDK against a stand-in on loopback."""

import importlib
import json
import os

import pytest

from sandbox.base.backend import BackendError
from tests.sandbox.driver import driving
from tests.sandbox.remote_contract import SandboxContract
from tests.standins.cloud import allow_only_loopback

pytestmark = pytest.mark.slow


class CloudContract(SandboxContract):
    @pytest.fixture
    async def far(self, tmp_path, monkeypatch):
        allow_only_loopback(monkeypatch)
        name = self.backend.removesuffix("_sandbox")
        standin = getattr(importlib.import_module(f"tests.standins.{name}"), f"{name}_cloud")
        importlib.import_module(self.sdk)  # On a busy machine this could outlast the probe.
        async with standin(tmp_path / "cloud") as cloud:
            yield cloud

    @pytest.fixture
    def terminal(self):
        return {"backend": self.backend}

    @pytest.fixture
    def env(self, far):
        return far.env

    async def test_new_limits_reach_the_provider_and_no_secret_stays(self, home, terminal, far):
        (home.path / "token.json").write_text("a-credential")
        before = dict(os.environ)
        for network in (True, False):
            settings = {**terminal, "network": network, "credential_files": ["token.json"]}
            async with driving(home, settings, far.env) as box:
                await box.output("env > all")
                assert far.KEY.encode() not in await box.read("all")
        assert os.environ == before
        online, offline = map(json.dumps, far.created)
        assert self.no_network in offline and self.no_network not in online
        assert self.limit in offline
        assert not list(far.folder.glob("*/root/.gatehouse/*"))

    @pytest.mark.parametrize("key", ["", "wrong"])
    async def test_a_bad_key_is_a_clear_error(self, home, terminal, far, key):
        (name,) = (name for name, value in far.env.items() if value == far.KEY)
        async with driving(home, terminal, {**far.env, name: key}) as box:
            with pytest.raises(BackendError, match="(?i)unauthorized|forbidden" if key else name):
                await box.run("true")
        assert not far.created


class TestModal(CloudContract):
    backend = sdk = "modal"
    no_network, limit = "BLOCKED", '"memoryMbMax": 5120'


class TestDaytona(CloudContract):
    backend, sdk = "daytona", "daytona.v2"
    no_network, limit = '"block_all": true', '"memory_max_mib": 5120'

    async def test_an_endpoint_that_the_sdk_would_ignore_is_refused(self, home, terminal, far):
        env = {"DAYTONA_API_KEY": far.KEY, "DAYTONA_API_URL": far.url}
        async with driving(home, terminal, env) as box:  # Only the probe, which sends nothing.
            assert "ignores DAYTONA_API_URL" in box.backends.warnings[0]


class TestVercel(CloudContract):
    backend, sdk = "vercel_sandbox", "vercel.sandbox"
    no_network, limit = "deny-all", '"vcpus": 4'
