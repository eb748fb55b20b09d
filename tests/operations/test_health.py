import json
import os
import threading

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from gateway import platforms
from gateway.runtime import lock
from gateway.services.health import client, parts
from tests.support import until


async def get(world, path, method="GET", **more):
    async with aiohttp.request(method, world.gateway.http.url + path, **more) as response:
        return response.status, await response.text()


async def in_state(world, *states):
    await until(lambda: world.gateway.platforms.runners["telegram"].status.state in states)


async def test_metrics_count_what_happened_and_name_nobody(world):
    job, card = await world.ask()
    await world.chat.press(world.owner, card, "deny")
    await world.idle()
    await world.ask()
    _, text = await get(world, "/metrics")
    values = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert values["gatehouse_platform_up", "telegram"] == 1
    assert (
        values["gatehouse_platform_last_round_trip_seconds", "telegram"]
        > world.gateway.lifetime.started_at
    )
    assert values["gatehouse_open_approvals",] == values["gatehouse_queue_depth", "inbox"] == 1
    assert values["gatehouse_model_calls_total",] == len(world.model.requests)
    assert sum(value for key, value in values.items() if "denied" in key) == 1
    public = text + (await get(world, "/readyz"))[1] + (await get(world, "/healthz"))[1]
    for private in (world.chat.token, job.command, f":{world.owner}", str(world.home.path)):
        assert private not in public


async def test_a_revoked_token_fails_readiness_and_status_but_not_liveness(world, gatehouse):
    await in_state(world, "connected")
    assert (await get(world, "/readyz"))[0] == 200
    assert (await gatehouse("gateway", "status"))[0] == 0
    world.chat.revoke_token()
    world.chat.outage(0)
    await in_state(world, "failed")
    assert (await get(world, "/readyz"))[0] == 503
    assert (await get(world, "/healthz"))[0] == 200
    status, output = await gatehouse("gateway", "status")
    assert status == 1 and "NOT READY" in output and "TELEGRAM_BOT_TOKEN" in output
    assert "s ago" in output and world.chat.token not in output


async def test_a_hung_poll_stops_counting_as_ready_and_recovers(world, monkeypatch):
    world.chat.hung = True
    monkeypatch.setattr(platforms, "SILENCE_SECONDS", 0.5)
    world.gateway.platforms.runners["telegram"].alive()
    await in_state(world, "retrying")
    assert (await get(world, "/readyz"))[0] == 503
    monkeypatch.setattr(platforms, "SILENCE_SECONDS", 150)
    world.chat.hung = False
    world.chat.outage(0)
    await in_state(world, "connected")


async def test_a_full_disk_is_not_ready(world, monkeypatch):
    monkeypatch.setattr(parts, "MIN_FREE_BYTES", 2**70)
    status, body = await get(world, "/readyz")
    assert (status, json.loads(body)["database"]) == (503, "failing")


@pytest.mark.parametrize("verb", ["status", "stop", "restart"])
async def test_control_needs_the_key_in_the_home(world, verb):
    for headers in ({}, {"Authorization": "Bearer "}, {"Authorization": "Bearer é"}):
        assert (await get(world, f"/control/{verb}", "POST", headers=headers))[0] == 401
    assert not world.gateway.lifetime.stopping.is_set()
    assert client.key_file(world.home).stat().st_mode & 0o077 == 0


async def test_stale_files_do_not_pass_for_a_gateway(home, gatehouse):
    lock.gateway_lock(home).write_text(f"{os.getpid()}\n")
    home.url.write_text("http://127.0.0.1:1")
    status, output = await gatehouse("gateway", "status", "--json")
    assert status == 3 and json.loads(output)["running"] is False
    assert await gatehouse("gateway", "stop") == (0, "The gateway was not running.\n")


def test_asking_who_holds_the_lock_never_keeps_a_gateway_from_starting(home):
    done = threading.Event()

    def ask():
        while not done.wait(0.0001):
            lock.holder(home)

    asker = threading.Thread(target=ask)
    asker.start()
    try:
        for _ in range(500):
            with lock.hold(lock.gateway_lock(home)):
                assert lock.holder(home) == os.getpid()
    finally:
        done.set()
        asker.join()


async def test_a_rival_poller_is_reported_even_after_the_reconnect(world, gatehouse):
    runner = world.gateway.platforms.runners["telegram"]
    address = f"{world.chat.settings()['base_url']}{world.chat.token}/getUpdates"
    async with aiohttp.ClientSession() as rival:
        while not runner.status.troubles:
            (await rival.post(address, data={"allowed_updates": '["message"]'})).release()
    await in_state(world, "connected")
    for words in (("gateway", "status"), ("doctor", "--offline")):
        assert "another program polls" in (await gatehouse(*words))[1]
