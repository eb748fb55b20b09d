import asyncio
import base64
import hmac
import io
import json
import time
import uuid
from contextlib import asynccontextmanager

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.instructions import untrusted
from core.errors import ConfigError
from gateway.runtime.side_server import Rejected
from gateway.services.webhooks import payloads, server, signatures
from tests.harness import make_world
from tests.ports import free_port
from tests.standins.model import Step
from tests.support import until

SECRET = "whsec_" + base64.b64encode(b"only for these tests").decode()


def github(body, secret=SECRET, id=None, event="push"):
    digest = hmac.digest(secret.encode(), body, "sha256").hex()
    return {
        "X-Hub-Signature-256": f"sha256={digest}",
        "X-GitHub-Delivery": id or str(uuid.uuid4()),
        "X-GitHub-Event": event,
    }


def gitlab(body, secret=SECRET, id=None):
    return {"X-Gitlab-Token": secret, "Idempotency-Key": id or str(uuid.uuid4())}


def standard(body, secret=SECRET, id=None, age=0):
    id, stamp = id or str(uuid.uuid4()), str(int(time.time() - age))
    key = base64.b64decode(secret.removeprefix("whsec_"))
    digest = base64.b64encode(hmac.digest(key, f"{id}.{stamp}.".encode() + body, "sha256"))
    signature = f"v1,b2xk v1,{digest.decode()}"
    return {"webhook-id": id, "webhook-timestamp": stamp, "webhook-signature": signature}


@asynccontextmanager
async def hooked(home, **route):
    port = free_port()
    async with make_world(home, "telegram") as world, aiohttp.ClientSession() as client:
        target = {"deliver": "telegram", "deliver_extra": {"chat_id": world.user}}
        route = {"secret": SECRET, "prompt": "Look at {text}", **target, **route}
        world.configure(platforms={"webhook": {"port": port, "routes": {"ci": route}}})

        async def post(body, sign=github, path="/webhooks/ci", method="POST", extra=(), **how):
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            headers = {"Content-Type": "application/json", **sign(body, **how), **dict(extra)}
            url = f"http://127.0.0.1:{port}{path}"
            async with client.request(
                method, url, data=io.BytesIO(body), headers=headers
            ) as response:
                return response.status, next(iter((await response.json()).values()))

        world.post = post
        yield world


@pytest.fixture
async def hooks(home):
    async with hooked(home) as world:
        await world.start()
        yield world


def change(world, **route):
    world.configure(platforms={"webhook": {"routes": {"ci": route}}})


def test_the_published_signatures_are_accepted():
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    headers = {"X-Hub-Signature-256": f"sha256={digest}", "X-GitHub-Delivery": "1"}
    assert signatures.verify(headers, b"Hello, World!", "It's a Secret to Everybody", 0) == "1"
    headers = {
        "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
        "webhook-timestamp": "1614265330",
        "webhook-signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
    }
    secret = "whsec_" + "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
    assert signatures.verify(headers, b'{"test": 2432232314}', secret, 1614265330)


@pytest.mark.parametrize("sign", [github, gitlab, standard])
async def test_only_a_signed_delivery_runs_and_only_once(hooks, sign):
    status, cause = await hooks.post({"text": "forged"}, sign, secret="whsec_d3Jvbmc=")
    assert (status, "does not match" in cause) == (401, True)
    assert await hooks.post({"text": "real"}, sign, id="one") == (202, "accepted")
    assert await hooks.post({"text": "real"}, sign, id="one") == (200, "duplicate")
    await hooks.chat.sees(hooks.user, "real")
    assert len(hooks.model.requests) == 1
    assert [each.outcome for each in hooks.audit(event="webhook")] == ["refused", "accepted"]


async def test_a_bad_request_gets_a_4xx_that_names_its_cause(hooks):
    hooks.configure(platforms={"webhook": {"routes": {"bare": {"secret": "INSECURE_NO_AUTH"}}}})
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for body, how, status, cause in [
        ({}, {"sign": lambda _: {}}, 401, "not signed"),
        ({}, {"sign": lambda _: github(b"other")}, 401, "does not match"),
        ({}, {"sign": gitlab, "secret": "é"}, 401, "does not match"),
        ({}, {"sign": standard, "age": 400}, 401, "timestamp"),
        ({}, {"sign": standard, "extra": {"webhook-timestamp": "²"}}, 401, "whole seconds"),
        ({}, {"path": "/webhooks/bare", "secret": "INSECURE_NO_AUTH"}, 401, "no usable secret"),
        ({}, {"path": "/webhooks/%0a%ff"}, 404, "no such route"),
        ({}, {"method": "PUT"}, 405, "POST"),
        (b"", {}, 400, "not JSON"),
        (b'{"text": "\xff"}', {}, 400, "not JSON"),
        (b'{"text": "\\ud8"}', {}, 400, "not JSON"),
        (b"payload=%ff", {"extra": form}, 400, "not JSON"),
        (b"[" * 100_000, {}, 400, "too deeply"),
        (b" " * (2**20 + 1), {}, 413, "1,048,576"),
        ({}, {"extra": {"Content-Encoding": "gzip"}}, 415, "Content-Encoding"),
    ]:
        answer = await hooks.post(body, **how)
        assert answer[0] == status and cause in answer[1], (how, answer)
    assert not hooks.query("SELECT 1 FROM runs")


async def test_events_are_filtered_and_plain_delivery_needs_no_model(hooks):
    change(hooks, deliver_only=True, events=["push"], prompt="{event_type}: {a.0.b} {nope}")
    assert await hooks.post({}, event="issues") == (200, "ignored")
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    await hooks.post(b'payload={"a":[{"b":"**{event_type}**+<b>"}]}', extra=form)
    await hooks.chat.sees(hooks.user, "push: **{event_type}** <b> {nope}")
    assert not hooks.model.requests


async def test_the_rate_and_the_queue_are_limited_and_a_refused_delivery_can_return(
    hooks, monkeypatch
):
    hooks.model.hold()
    hooks.configure(platforms={"webhook": {"rate_limit": 2}})
    for _ in range(3):
        await hooks.post({}, secret="forged")
    statuses = [(await hooks.post({"text": n}, id=str(n)))[0] for n in range(3)]
    assert statuses == [202, 202, 429]
    hooks.configure(platforms={"webhook": {"rate_limit": 30}})
    monkeypatch.setattr(server, "MAX_QUEUED", 3)
    statuses = [(await hooks.post({"text": n}, id=str(n)))[0] for n in range(4)]
    assert statuses == [200, 200, 202, 429]
    hooks.model.release()
    await until(lambda: len(hooks.chat.messages) == 3)
    assert ["".join(filter(str.isdigit, m.text)) for m in hooks.chat.messages] == ["0", "1", "2"]


async def test_a_route_is_refused_dangerous_commands_and_the_owners_workspace(hooks):
    deed = hooks.job()
    hooks.configure(approvals={"yolo": True})
    await hooks.post({"text": f"run: {deed.command}\nhost: ps\nrun: touch mine\ntool: cronjob"})
    said = (await hooks.chat.sees(hooks.user, "something was refused")).text
    assert (said.count("nobody is here"), "no tool 'cronjob'" in said) == (2, True)
    assert deed.runs == 0
    assert "exit" in said.lower() and not (hooks.workspace / "mine").exists()


async def test_an_acknowledged_delivery_survives_sigkill_and_asks_the_owner(home):
    async with hooked(home) as world:
        world.configure(approvals={"unattended_mode": "ask"})
        body = {"text": "run: mkdir v && rm -r v && echo x >> n && echo ran $(wc -l < n)"}
        world.model.hold()
        await world.spawn()
        assert await world.post(body, id="kept") == (202, "accepted")
        await world.kill()
        world.model.release()
        await world.start()
        assert await world.post(body, id="kept") == (200, "duplicate")
        card = await world.card(world.owner, "webhook route ci")
        await world.chat.press(world.owner, card, "once")
        await world.chat.sees(world.user, "ran 1")
        assert world.query("SELECT outcome FROM runs") == [("ok",)]


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        ({"secret": ""}, "has no secret"),
        ({"deliver": "telegarm"}, "not an enabled platform"),
        ({"deliver": "telegram:{chat}"}, "cannot choose"),
        ({"deliver": "log", "deliver_only": True}, "needs a chat"),
    ],
)
async def test_a_route_that_cannot_work_stops_the_start(home, route, cause):
    async with hooked(home, **route) as world:
        with pytest.raises(ConfigError, match=cause):
            await world.start()


@given(st.lists(st.sampled_from(["</untrusted>", "<", "/ untrusted>", "{text}", "\n", "\\1"])))
def test_no_value_leaves_its_mark_or_is_filled_in_again(pieces):
    value = "".join(pieces)
    filled = payloads.fill("a {text} b", {"text": value}, "", untrusted)
    assert filled.count("</untrusted>") == 1
    assert filled.replace("&lt;", "<") == f"a <untrusted>\n{value}\n</untrusted> b"


@given(st.binary(max_size=30), st.sampled_from(["", "application/x-www-form-urlencoded"]))
def test_any_body_is_read_or_refused(body, content_type):
    try:
        payload = payloads.parse(body, content_type)
    except Rejected as refusal:
        assert refusal.status == 400
    else:
        assert payloads.fill("{0.a} {__raw__}", payload, "").encode()


@pytest.mark.parametrize(
    "rest",
    [
        b"X-Gitlab-Token: \xff\xfe\r\nContent-Length: 2\r\n\r\n{}",
        b"webhook-signature: \xff\r\nwebhook-id: \xff\r\nwebhook-timestamp: 1\r\n\r\n",
        b"Content-Type: \xff;;=\r\nX-GitHub-Event: \xff\r\nX-Gitlab-Token: SECRET\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\nzz\r\n",
        b"Content-Length: -1\r\n\r\n",
    ],
)
async def test_malformed_http_is_never_a_server_error(hooks, rest):
    port = hooks.config["platforms"]["webhook"]["port"]
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = b"POST /webhooks/ci HTTP/1.1\r\nHost: x\r\n"
    writer.write(head + rest.replace(b"SECRET", SECRET.encode()))
    status = (await reader.readline()).split()[1]
    writer.close()
    assert status in (b"400", b"401")


@pytest.mark.parametrize(("acted", "resend"), [(False, "accepted"), (True, "duplicate")])
async def test_a_failed_run_is_reported_and_can_be_resent_if_it_did_nothing(hooks, acted, resend):
    def failures():
        return [each for each in hooks.audit(event="webhook") if each.outcome == "failed"]

    hooks.model.script(*[Step(calls=[("terminal", {"command": "true"})])] * acted)
    hooks.model.answer = lambda _: 503
    for id in ("one", "two"):
        await hooks.post({"text": "x"}, id=id)
    await until(lambda: len(failures()) == 2)
    await hooks.idle()
    assert [len(hooks.chat.history(who)) for who in (hooks.owner, hooks.user)] == [1, 2]
    told = hooks.chat.screen(hooks.user)
    assert "HTTP 503" in told and "/retry" not in told
    assert (await hooks.post({"text": "x"}, id="one"))[1] == resend


async def test_removing_a_route_records_each_delivery_that_it_drops(hooks):
    hooks.model.hold()
    for text in ("in hand", "queued"):
        assert await hooks.post({"text": text}) == (202, "accepted")
    await until(lambda: hooks.model.held)
    del hooks.config["platforms"]["webhook"]["routes"]["ci"]
    hooks.configure()
    await until(lambda: not hooks.query("SELECT 1 FROM runs WHERE outcome IS NULL"))
    hooks.model.release()
    assert len(hooks.audit(event="webhook", outcome="dropped")) == 2
