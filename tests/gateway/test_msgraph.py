"""Microsoft Graph's change notifications, in the forms that its documentation gives."""

import json
from contextlib import asynccontextmanager

import aiohttp
import pytest

from core.config.platforms import MsgraphWebhookSettings
from gateway.services.webhooks import graph, graph_server
from tests.harness import make_world
from tests.ports import free_port
from tests.standins.model import Step, run
from tests.support import until

STATE = "known only to us"


def change(id, **more):
    return {
        "id": id,
        "subscriptionId": "sub-1",
        "subscriptionExpirationDateTime": "2030-03-19T22:11:09.952Z",
        "clientState": STATE,
        "changeType": "created",
        "resource": f"Users/ana/Messages/{id}",
        "resourceData": {"@odata.type": "#Microsoft.Graph.Message", "id": id},
        **more,
    }


@asynccontextmanager
async def subscribed(home, **more):
    port = free_port()
    async with make_world(home, "telegram") as world, aiohttp.ClientSession() as client:
        extra = {"port": port, "client_state": STATE, "deliver": f"telegram:{world.user}", **more}
        world.configure(platforms={"msgraph_webhook": {"enabled": True, "extra": extra}})

        async def post(*items, **how):
            async with client.post(world.url, **(how or {"json": {"value": items}})) as response:
                await response.read()
                return response

        world.url, world.post = f"http://127.0.0.1:{port}/msgraph/webhook", post
        yield world


async def ended(world, count):
    await until(lambda: len(world.query("SELECT 1 FROM runs WHERE outcome NOT NULL")) == count)
    await world.idle()
    assert len(world.query("SELECT 1 FROM runs")) == count


async def test_the_handshake_is_echoed_as_text_and_bad_requests_start_nothing(home):
    async with subscribed(home) as world:
        await world.start()
        token = "Validation: Testing <b>é</b> + Request-Id: 1"
        answer = await world.post(params={"validationToken": token})
        assert (answer.status, answer.content_type) == (200, "text/plain")
        assert await answer.text() == token
        for body in (b"", b"[]", b'{"value": 1}', b"[" * 9999):
            assert (await world.post(data=body)).status == 400
        for state in ("wrong", "", None, 7, "é"):
            assert (await world.post(change("a", clientState=state), "junk")).status == 403
        assert (await world.post(*[{}] * (graph.MAX_BATCH + 1))).status == 413
        assert [row.outcome for row in world.audit(event="webhook")] == ["refused"]
        world.configure(platforms={"msgraph_webhook": {"allowed_source_cidrs": ["192.0.2.0/24"]}})
        assert (await world.post(change("a"))).status == 403
        assert not world.query("SELECT 1 FROM runs")


async def test_each_genuine_notification_of_a_batch_runs_once_even_across_a_restart(home):
    async with subscribed(home, accepted_resources=["/users/ana/*"]) as world:
        await world.start()
        forged, other = change("forged", clientState="no"), change("x", resource="users/anabel/x")
        assert (
            await world.post(change("a"), forged, change("b"), change("a"), other)
        ).status == 202
        await ended(world, 2)
        await world.stop()
        await world.start()
        renewed = change("a", subscriptionExpirationDateTime="2031-01-01T00:00:00Z")
        assert (await world.post(renewed, change("b", changeType="updated"))).status == 202
        await ended(world, 3)
        asked = json.dumps(world.model.requests)
        assert "Messages/a" in asked and "<untrusted>" in asked
        assert STATE not in asked and "forged" not in asked and "anabel" not in asked
        assert world.chat.screen(world.user).count("Webhook graph") == 3


async def test_a_run_is_unattended_and_what_finds_no_room_is_taken_on_the_retry(home, monkeypatch):
    monkeypatch.setattr(graph_server, "MAX_QUEUED", 1)
    async with subscribed(home, prompt="{change_type} at {notification.resourceData.id}") as world:
        await world.start()
        world.model.script(run("mkdir made && rm -r made"), Step(text="over"))
        assert (await world.post(change("a"), change("b"))).status == 503
        await ended(world, 1)
        assert world.query("SELECT outcome FROM runs") == [("blocked",)]
        assert not world.chat.history(world.owner)
        assert (await world.post(change("a"), change("b"))).status == 202
        await ended(world, 2)


async def test_a_lifecycle_event_goes_to_the_owners_once_and_to_no_model(home):
    async with subscribed(home, accepted_resources=["chats"]) as world:
        await world.start()
        events = ["reauthorizationRequired", "missed", "subscriptionRemoved", "missed"]
        items = [{"subscriptionId": "s", "clientState": STATE, "lifecycleEvent": e} for e in events]
        for _ in range(2):
            assert (await world.post(*items)).status == 202
        await ended(world, 0)
        assert world.chat.screen(world.owner).count("Graph subscription 's'") == 3


def test_a_change_that_looks_like_any_other_is_a_repeat_only_briefly():
    message = change(None, resourceData={"id": "1612289765949"})  # As Teams sends it.
    alike = [change(None), message | {"changeType": "updated"}]
    distinct = [change("a"), message, message | {"changeType": "deleted"}]
    body = json.dumps({"value": alike + distinct}).encode()
    batch = graph.read(body, MsgraphWebhookSettings(client_state=STATE))
    assert [each.seconds for each in batch.notifications] == [300] * 2 + [7 * 86400] * 3


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"client_state": " "}, "MSGRAPH_WEBHOOK_CLIENT_STATE"),
        ({"host": "192.0.2.1"}, "allowed_source_cidrs"),
        ({"allowed_source_cidrs": ["10.0.0/8"]}, "not a network"),
        ({"deliver": "nowhere:1"}, "deliver"),
    ],
)
async def test_settings_that_cannot_work_cost_only_this_listener(home, settings, cause):
    async with subscribed(home, **settings) as world:
        await world.start()
        await world.chat.sees(world.owner, cause)
        with pytest.raises(aiohttp.ClientConnectorError):
            await world.post(change("a"))


async def test_an_edit_that_cannot_work_lets_nobody_in(home):
    async with subscribed(home) as world:
        await world.start()
        networks = {"allowed_source_cidrs": ["127.0.0.1", "10.0.0/8"]}
        world.configure(platforms={"msgraph_webhook": networks})
        assert (await world.post(change("a"))).status == 403
