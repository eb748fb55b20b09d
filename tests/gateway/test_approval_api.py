"""Outside programs asking through the API, the Python client, `ask` and `exec`."""

import asyncio
import json
import sys
import time
from pathlib import Path

import aiohttp
import pytest

from core.database import reading, transaction
from gatehouse import AsyncClient, Client, ClientError, Unreachable
from gateway.services.approval_api import routes, sql, tokens
from gateway.services.approval_api.client_requests import ClientRequests
from tests.harness import make_world
from tests.support import clean_env, until


def new_token(world, name="deployer"):
    with transaction(world.home) as db:
        return tokens.create(db, name, time.time())


async def call(world, token, method, path="", key="", **options):
    headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": key}
    url = f"{world.home.url.read_text()}/v1/requests{path}"
    async with aiohttp.request(method, url, headers=headers, **options) as response:
        return response.status, await response.json()


@pytest.mark.parametrize(("label", "status"), [("once", 0), ("deny", 1), (None, 75)])
async def test_ask_exits_0_only_on_a_yes_even_with_approvals_off(world, label, status):
    world.configure(approvals={"mode": "off"})
    timeout = "60" if label else "2"
    asking = asyncio.create_task(world.cli("ask", "Deploy <b>v2</b>?\u202e", "--timeout", timeout))
    card = await world.chat.sees(world.owner, r"Deploy <b>v2</b>?\u202e")
    assert "the token cli" in card.text and list(card.old_buttons) == ["Allow once", "Deny"]
    if label:
        await world.chat.press(world.owner, card, label)
    assert (await asking).returncode == status
    await until(lambda: not card.buttons)


async def test_exec_runs_only_what_passes_the_gate(world):
    victim = world.home.path.parent / "a folder"
    victim.mkdir()
    harmless = await world.cli("exec", "--", "printf", "%s", "a; b")
    assert (harmless.returncode, harmless.stdout) == (0, "a; b")
    for label, status in (("deny", 126), ("once", 0)):
        assert victim.exists()
        running = asyncio.create_task(world.cli("exec", "--", "rm", "-r", victim.name))
        card = await world.card(world.owner, "rm -r 'a folder'")
        assert str(victim.parent) in card.text
        await world.chat.press(world.owner, card, label)
        assert (await running).returncode == status
        await until(lambda card=card: not card.buttons)
    assert not victim.exists()
    await world.stop()
    assert [each.outcome for each in world.audit(event="result")] == ["handed over"] * 2
    assert (await world.cli("exec", "--", "true")).returncode == 69


async def test_the_clients_judge_commands_and_writes(world):
    token, folder = new_token(world), str(world.workspace)
    client = AsyncClient(token)
    assert (await client.check("ls", directory=folder)).state == "allowed"
    assert (await client.check("rm -rf /")).state == "blocked"
    assert await client.check_write("notes.txt", directory=folder)
    inside = str(world.home.path)
    assert (await client.check_write("config.yaml", directory=inside)).state == "blocked"
    assert (await client.check("echo x > config.yaml", directory=inside)).state == "blocked"
    by_url = Client(token, url=world.gateway.http.url)
    assert await asyncio.to_thread(by_url.check, "ls")
    with pytest.raises(ClientError, match="wrong or revoked"):
        await AsyncClient("gatehouse_wrong").ask("May I?")
    await world.stop()
    with pytest.raises(Unreachable):
        await client.ask("May I?")


@pytest.mark.slow
async def test_a_waiting_client_and_its_key_outlive_a_kill(home):
    async with make_world(home, "telegram") as world:
        await world.spawn()
        client = AsyncClient(new_token(world))
        first = asyncio.create_task(client.ask("Ship it?", key="release-7"))
        card = await world.card(world.owner)
        await world.kill()
        await world.spawn()
        retry = asyncio.create_task(client.ask("Ship it?", key="release-7"))
        await world.chat.press(world.owner, card, "once")
        assert await first == await retry and first.result().state == "approved"
        assert len(world.chat.messages) == 1
        with pytest.raises(ClientError, match="different request"):
            await client.ask("Ship something else?", key="release-7")
        with reading(home) as db:
            token, late = tokens.named(db, "deployer"), time.time() + sql.YES_SECONDS + 1
            assert sql.status(db, token.id, first.result().id, late).state == "expired"


async def test_a_token_sees_only_its_own_and_ends_with_its_requests(world):
    created = await world.cli("token", "create", "mine")
    mine, theirs = created.stdout.strip(), new_token(world, "theirs")
    assert mine not in str(world.query("SELECT * FROM tokens"))
    _, request = await call(world, mine, "POST", json={"kind": "action", "text": "May I?"})
    card = await world.card(world.owner)
    for method in ("GET", "DELETE"):
        assert (await call(world, theirs, method, f"/{request['id']}"))[0] == 404
    listed = json.loads((await world.cli("token", "list", "--json")).stdout)
    assert [(each["name"], bool(each["used_at"])) for each in listed] == [
        ("mine", True),
        ("theirs", False),
    ]
    await world.cli("token", "revoke", "mine")
    await until(lambda: "token was revoked" in card.text)
    assert (await call(world, mine, "GET", f"/{request['id']}"))[0] == 401


async def test_limits_and_bad_bodies_are_named(world, monkeypatch):
    monkeypatch.setattr(routes, "MAX_PENDING", 1)
    token, asked = new_token(world), {"kind": "action", "text": "May I?"}
    for body, cause in (
        (b"{", "truncated"),
        (b'{"kind": "action"}', "`text`"),
        (b'{"kind": "action", "text": "x", "state": "approved"}', "unknown field"),
        (b'{"kind": "command", "text": "ls", "directory": "here"}', "directory"),
        (b'{"kind": "action", "text": "\xff"}', "UTF-8"),
    ):
        status, problem = await call(world, token, "POST", data=body)
        assert status == 400 and cause in problem["error"]
    assert (await call(world, token, "POST", "?wait=nan", json=asked))[0] == 400
    assert [(await call(world, token, "POST", json=asked))[0] for _ in "12"] == [200, 429]
    monkeypatch.setattr(routes, "CALLS_A_MINUTE", 0)
    status, problem = await call(world, token, "GET", "/any")
    assert status == 429 and "calls a minute" in problem["error"]


async def test_a_client_stopped_before_it_hears_the_id_still_withdraws(world, monkeypatch):
    monkeypatch.setattr(
        ClientRequests, "wait", lambda _, __, seconds: asyncio.sleep(600 * bool(seconds))
    )
    client = AsyncClient(new_token(world))
    asking = asyncio.create_task(client.ask("Ship it?", key="release-8"))
    card = await world.card(world.owner)
    with pytest.raises(ClientError, match="different request"):
        await client.ask("Ship something else?", key="release-8")
    assert world.query("SELECT state FROM client_requests") == [("pending",)]
    asking.cancel()
    await until(lambda: "stopped waiting" in card.text)


@pytest.mark.slow
async def test_schemathesis_finds_no_fault(world, monkeypatch):
    monkeypatch.setattr(routes, "CALLS_A_MINUTE", 10**6)
    monkeypatch.setattr(routes, "MAX_PENDING", 10**6)
    world.configure(approvals={"timeout": 0.01})
    fuzzer = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{world.gateway.http.url}/openapi.json", "--max-examples=60", "--seed=1"),
        *("--header", f"Authorization: Bearer {new_token(world)}"),
        "--checks=not_a_server_error,response_schema_conformance,ignored_auth",
        env=clean_env(world.home),
        cwd=world.workspace,
        stdout=asyncio.subprocess.PIPE,
    )
    output, _ = await fuzzer.communicate()
    assert fuzzer.returncode == 0, output.decode()
    assert world.query("SELECT count(*) FROM client_requests")[0][0] > 20


async def test_a_withdrawn_request_is_not_a_no_and_its_key_asks_anew(world):
    ask = "ask", "Go?", "--key", "k"
    waiting = asyncio.create_task(world.cli(*ask))
    first = await world.card(world.owner)
    assert (await world.cli(*ask, "--timeout", "0.5")).returncode == 75
    assert (await waiting).returncode == 75
    await until(lambda: not first.buttons)
    again = asyncio.create_task(world.cli(*ask))
    await world.chat.press(world.owner, await world.card(world.owner), "deny")
    assert (await again).returncode == (await world.cli(*ask)).returncode == 1


async def test_one_yes_runs_one_exec(world):
    job = world.job()
    words = "exec", "--key", "k", "--", "sh", "-c", f"cd {world.workspace} && {job.command}"
    both = asyncio.gather(world.cli(*words), world.cli(*words))
    await world.chat.press(world.owner, await world.card(world.owner), "once")
    assert sorted(each.returncode for each in await both) == [0, 126]
    later = await world.cli(*words)
    assert later.returncode == 126 and "has been used" in later.stderr and job.runs == 1


async def test_an_argument_that_is_not_utf_8_is_named(world):
    done = await world.cli("exec", "--", "ls", "caf\udce9")
    assert done.returncode == 77 and "is not UTF-8" in done.stderr
