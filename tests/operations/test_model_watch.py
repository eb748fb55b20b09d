"""An idle model is watched without tokens, and without disturbing its server."""

import asyncio

import pytest

from agent.models import connection
from agent.models.catalog import QUESTION, Models
from core.config.source import ConfigSource
from gateway.services.health import model as model_watch
from tests.harness import make_world
from tests.support import until


@pytest.fixture
async def watched(home, monkeypatch):
    """Gives a function that takes settings, and returns the server, its client and a look."""
    monkeypatch.setattr(model_watch, "SECOND_LOOK_SECONDS", 0)
    models = Models()
    async with make_world(home) as world:

        def watch(**settings):
            world.configure(**settings)
            source = ConfigSource(home)
            look = model_watch.ModelWatch(source, models).look
            return world.model, models.main(source.current), look

        yield watch
        await models.close()


@pytest.mark.parametrize("status", [200, 403, 404, 405, 429, 501])
async def test_a_server_that_answers_is_asked_no_question(watched, status):
    server, client, look = watched()
    server.list_status = status
    await look()
    assert (server.listings, server.requests, client.trouble.why) == (1, [], "")


@pytest.mark.parametrize("status", [401, 500, 0])
async def test_a_working_model_whose_list_always_fails_is_asked_once(watched, monkeypatch, status):
    if not status:
        monkeypatch.setattr(connection, "KNOCK_SECONDS", 0.05)
    server, client, look = watched()
    server.list_status = status
    for _ in range(3):
        await look()
    assert len(server.requests) == 1 and not client.trouble


async def test_a_server_that_has_stopped_is_noticed_and_dated_from_its_last_answer(watched):
    server, client, look = watched()
    await look()
    await server.stop()
    looking = asyncio.create_task(look())
    await until(lambda: client.trouble)
    looking.cancel()
    await asyncio.wait([looking])
    assert "Could not reach the model" in client.trouble.why
    assert client.created_at < client.trouble.since < client.trouble.latest


async def test_a_server_that_is_soon_back_is_not_left_failing(watched, monkeypatch):
    monkeypatch.setattr(model_watch, "RETRY_SECONDS", 0)
    server, client, look = watched()
    server.list_status = 401
    server.script(401)
    await look()
    assert len(server.requests) == 2 and not client.trouble


async def test_a_server_is_left_alone_while_it_answers(watched):
    server, client, look = watched()
    server.hold()
    answer = asyncio.create_task(client.complete("", [QUESTION]))
    await until(lambda: server.held)
    await look()
    server.release()
    await answer
    assert not server.listings
    await look()
    assert server.listings == 1


@pytest.mark.parametrize(
    "settings",
    [{"gateway": {"watch_model": False}}, {"agent": {"kind": "acp", "acp": {"command": "true"}}}],
)
async def test_a_server_that_is_not_to_be_watched_hears_nothing(watched, settings):
    server, _, look = watched(**settings)
    await look()
    assert not server.headers
