import asyncio
import io
import json
from contextlib import asynccontextmanager

import aiohttp
import openai
import pytest

from core.errors import ConfigError
from tests.harness import make_world
from tests.ports import free_port
from tests.standins.model import Step, turns
from tests.support import until

KEY = "key-only-for-these-tests"
PIXEL = "data:image/png;base64,aGVsbG8="


@asynccontextmanager
async def serving(home, **settings):
    port = free_port()
    settings = {"enabled": True, "key": KEY, "port": port, **settings}
    async with make_world(home, "telegram") as world:
        world.configure(platforms={"api_server": settings})
        world.url = f"http://127.0.0.1:{port}/v1"
        async with openai.AsyncOpenAI(base_url=world.url, api_key=KEY) as world.client:
            yield world


@pytest.fixture
async def api(home):
    async with serving(home, cors_origins=["https://chat.example"]) as world:
        await world.start()
        yield world


def ask(world, text, earlier=(), client=None, **more):
    messages = [*earlier, {"role": "user", "content": text}]
    completions = (client or world.client).chat.completions
    return completions.create(model="gatehouse", messages=messages, **more)


def joined(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


async def test_the_client_sends_the_history_and_none_is_kept(api):
    assert [model.id async for model in api.client.models.list()] == ["gatehouse"]
    earlier = [
        {"role": "system", "content": "Speak like a sailor."},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": PIXEL}}]},
        {"role": "assistant", "content": "A gull."},
    ]
    answer = await ask(api, "and now?", earlier, temperature=0.2)
    assert answer.choices[0].message.content == "echo: and now?"
    sent = json.dumps(api.model.requests[-1])
    assert all(each in sent for each in ("like a sailor", PIXEL, "A gull."))
    await ask(api, "afresh")
    assert turns(api.model.requests[-1]) == [("user", "afresh", "")]
    assert "sailor" not in json.dumps(api.model.requests[-1])
    assert not api.query("SELECT 1 FROM history")


async def test_requests_side_by_side_each_get_their_own_words_and_usage(api):
    answers = await asyncio.gather(ask(api, "run: echo one"), ask(api, "two"))
    assert [each.usage.total_tokens for each in answers] == [36, 18]
    assert "two" not in answers[0].choices[0].message.content


async def test_a_stream_arrives_as_it_is_written_with_secrets_masked(api):
    api.model.script(Step("Let me look.", [("terminal", {"command": "true"})]), f"It is {KEY}. Bye")
    stream = await ask(api, "hi", stream=True, stream_options={"include_usage": True})
    chunks = [chunk async for chunk in stream]
    assert joined(chunks) == "Let me look.\n\nIt is [REDACTED]. Bye"
    assert (chunks[-2].choices[0].finish_reason, chunks[-1].usage.prompt_tokens) == ("stop", 22)

    api.model.hold()
    api.model.script("a b c d e f g h i j k l m n o p")
    chunks = []
    async for chunk in await ask(api, "hi", stream=True):
        chunks.append(chunk)
        if joined(chunks):
            api.model.release()
    assert joined(chunks) == "a b c d e f g h i j k l m n o p"


async def test_a_dangerous_command_is_refused_unless_the_mode_allows_it(api):
    order = "run: mkdir v && rm -r v && echo ran$((6*7))"
    assert "nobody is here" in (await ask(api, order)).choices[0].message.content
    assert "nobody is here" in (await ask(api, "run: ps")).choices[0].message.content
    api.configure(approvals={"unattended_mode": "ask"})
    answer = asyncio.ensure_future(ask(api, order))
    await api.chat.press(api.owner, await api.card(api.owner, "the API server"), "once")
    assert "ran42" in (await answer).choices[0].message.content


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_leaves_ends_its_turn_and_its_card(api, stream):
    api.configure(approvals={"unattended_mode": "ask"})
    answer = asyncio.ensure_future(ask(api, "run: rm -r nothing", stream=stream))
    await api.card(api.owner)
    if stream:
        await (await answer).close()
    answer.cancel()
    await api.chat.sees(api.owner, "The client has gone")
    assert len(api.model.requests) == 1


async def test_a_failed_turn_is_an_error_that_the_client_does_not_repeat(api):
    api.model.answer = lambda _: 401
    with pytest.raises(openai.APIStatusError) as caught:
        await ask(api, "hi")
    assert (caught.value.status_code, len(api.model.requests)) == (502, 1)
    with pytest.raises(openai.APIError):
        [chunk async for chunk in await ask(api, "hi", stream=True)]


async def test_an_error_does_not_advise_a_chat_command(api):
    api.model.script(Step("half", cut=True))
    with pytest.raises(openai.APIStatusError, match="cut off") as caught:
        await ask(api, "hi")
    assert "/retry" not in caught.value.message


async def test_a_bad_request_gets_a_4xx_that_names_its_cause(api):
    with pytest.raises(openai.AuthenticationError):
        await ask(api, "hi", client=api.client.with_options(api_key="forged"))

    def user(content, **more):
        return json.dumps({"messages": [{"role": "user", "content": content}], **more}).encode()

    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {KEY}"}) as client:
        for body, status, cause in [
            (b"{", 400, "truncated"),
            (b"[]", 400, "Expected `object`"),
            (b"{}", 400, "`messages`"),
            (b'{"messages": []}', 400, "from 1 to"),
            (b'{"messages": [{"role": "king"}]}', 400, "messages[0].role"),
            (b'{"messages": [{"role": "assistant", "content": "x"}]}', 400, "end with a user"),
            (b'{"x": ' + b"[" * 100_000, 400, "too deeply"),
            (user("x").replace(b"x", b"\xff"), 400, "UTF-8"),
            (user(" "), 400, "not empty"),
            (user(5), 400, "content"),
            (user("x", n=2), 400, "`n`"),
            (user("x", stream="yes"), 400, "stream"),
            (user([{"type": "input_audio"}]), 400, "input_audio"),
            (user([{"type": "image_url", "image_url": {"url": api.url}}]), 400, "data: URL"),
            (user([{"type": "image_url", "image_url": PIXEL + "é"}]), 400, "base64"),
            (b" " * (10 * 2**20 + 1), 413, "bytes"),
        ]:
            async with client.post(
                f"{api.url}/chat/completions", data=io.BytesIO(body)
            ) as response:
                message = (await response.json())["error"]["message"]
                assert response.status == status and cause in message, (body[:80], message)
        for path, status in [("chat/completions", 405), ("embeddings", 404)]:
            async with client.get(f"{api.url}/{path}") as response:
                assert response.status == status
        for origin, allowed in [("https://chat.example", True), ("https://other.example", False)]:
            async with client.options(f"{api.url}/models", headers={"Origin": origin}) as response:
                assert ("Access-Control-Allow-Origin" in response.headers) is allowed
    assert not api.model.requests


async def test_it_refuses_to_start_without_a_key_and_follows_a_new_one(home):
    async with serving(home, key="") as world:
        with pytest.raises(ConfigError, match="API_SERVER_KEY"):
            await world.start()
        world.configure(platforms={"api_server": {"key": KEY}})
        await world.start()
        await ask(world, "hi")
        for key in ("another-key-for-these-tests", ""):
            world.configure(platforms={"api_server": {"key": key}})
            with pytest.raises(openai.AuthenticationError):
                await ask(world, "hi")
        await world.chat.sees(world.owner, "needs a key")


@pytest.mark.slow
async def test_after_sigkill_nothing_runs_for_a_client_that_is_gone(home):
    async with serving(home) as world:
        world.configure(approvals={"unattended_mode": "ask"})
        await world.spawn()
        client = world.client.with_options(max_retries=0)
        answer = asyncio.ensure_future(ask(world, "run: rm -r nothing", client=client))
        card = await world.card(world.owner)
        await world.kill()
        with pytest.raises(openai.APIConnectionError):
            await answer
        await world.start()
        await world.chat.sees(world.owner, "Cancelled")
        await world.chat.press(world.owner, card, "once")
        await until(lambda: world.chat.toasts)
        assert not world.query("SELECT 1 FROM claims UNION SELECT 1 FROM history")
        assert (await ask(world, "again")).choices[0].message.content == "echo: again"
