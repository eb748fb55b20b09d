"""Hosts appear wherever commands do."""

import json
import re

import pytest

from tests.console.support import signed_in
from tests.gateway.test_approval_api import call, new_token
from tests.network.chatting import CURL, listed, tell
from tests.network.lab import METADATA, PRIVATE
from tests.operations.test_health import get
from tests.support import cli, until

pytestmark = pytest.mark.slow

LISTS = """terminal:
  network: ask
  allowed_hosts: [shop.test, "*.shop.test:*", "10.9.0.0/24:5432"]
  denied_hosts: [bad.shop.test]
"""


@pytest.mark.parametrize(
    ("host", "verdict", "rule"),
    [
        ("Shop.Test.", "allow", "network-host"),
        ("shop.test:22", "ask", "network-host"),
        ("git.shop.test:22", "allow", "network-host"),
        ("bad.shop.test:22", "block", "denied-hosts"),
        (f"{PRIVATE}:5432", "allow", "network-private"),
        ("host.internal:5432", "ask", "network-loopback"),
        (f"{METADATA}:80", "block", "network-metadata"),
    ],
)
def test_check_judges_a_host_and_sends_nothing(lab, home, host, verdict, rule):
    home.config.write_text(LISTS)
    found = json.loads(cli(home, "check", "--json", "--host", host).stdout)
    assert (found["verdict"], found["rules"][-1]) == (verdict, rule) and not lab.packets()


def test_check_names_a_commands_hosts_and_with_no_settings_judges_as_a_new_home(home):
    command = "curl https://shop.test/a http://ana@other.test:8080 https://$NAME.test/"
    assert "shop.test:443 (ask)" in cli(home, "check", command).stdout
    home.config.write_text(LISTS)
    assert re.findall(r"Connects: +(.*)", cli(home, "check", command).stdout) == [
        "shop.test:443 (allow): allowed_hosts entry 'shop.test'",
        "other.test:8080 (ask): no entry of terminal.allowed_hosts covers it",
    ]
    home.config.write_text(LISTS.replace("ask", "true"))
    done = cli(home, "check", command)
    assert "Connects" not in done.stdout and "do nothing while" in done.stderr


def test_check_knows_that_a_commands_localhost_is_the_sandboxs_own(lab, home):
    home.config.write_text(LISTS)
    own = [f"{host}:3000" for host in ("localhost", "app.localhost", "127.0.0.1", "0.0.0.0")]
    urls = " ".join(f"http://{each}" for each in (*own, "localhost.test:3000", "127.77.0.1:80"))
    assert re.findall(r"Connects: +(\S+) \((\w+)", cli(home, "check", f"curl {urls}").stdout) == [
        *((each, "allow") for each in own),
        *(("localhost.test:3000", "ask"), ("127.77.0.1:80", "ask")),
    ]
    said = cli(home, "check", "--host", "[::1]:5432").stdout
    assert "never asks" in said and "host.internal:5432" in said and "the machine (ask)" in said


@pytest.mark.parametrize("entry", ["localhost:5432", "127.0.0.1:5432", "[::1]:5432"])
def test_an_entry_for_the_sandboxs_own_address_gets_a_warning(home, entry):
    home.config.write_text(f"terminal: {{network: ask, allowed_hosts: [{entry!r}, 0.0.0.0/0]}}")
    said = cli(home, "check", "ls").stderr
    assert f"{entry!r} is the sandbox's own" in said and said.count("host.internal:PORT") == 1


@pytest.mark.parametrize("entry", ["https://shop.test/", "shop.test:0", "a*.test", "a b"])
def test_a_bad_entry_is_named_with_the_forms_that_work(home, entry):
    home.config.write_text(f"terminal:\n  denied_hosts: [ok.test, {entry!r}]\n")
    done = cli(home, "check", "ls")
    assert done.returncode and repr(entry) in done.stderr and "*.example.com" in done.stderr


def test_entries_that_are_probably_not_meant_get_a_warning(home):
    home.config.write_text('terminal: {network: ask, allowed_hosts: ["*", "localhost:5432"]}')
    done = cli(home, "check", "--host", "*.test")
    assert "every public host" in done.stderr and "host.internal:PORT" in done.stderr
    assert done.returncode and "is not one host" in done.stderr


async def test_a_host_that_was_approved_twice_is_suggested_but_not_for_a_private_address(world):
    order = f"run: {CURL} intranet.test"
    for _ in range(2):
        await tell(world, order, "once", "once")
    (proposal,) = json.loads((await world.cli("approvals", "suggest", "--json")).stdout)[
        "proposals"
    ]
    assert (proposal["pattern"], proposal["kind"], proposal["count"]) == (
        "intranet.test:80",
        "host",
        2,
    )
    applied = await world.cli("approvals", "suggest", "--apply", "1")
    assert "terminal.allowed_hosts" in applied.stdout and "intranet.test:80" in listed(world)
    assert "private address" in (await tell(world, order, "deny"))[1][0]
    assert "No proposals" in (await world.cli("approvals", "suggest")).stdout

    written, saved = json.loads((await world.cli("approvals", "grants", "--json")).stdout)
    assert (written["scope"], written["what"]) == ("written", "connect to shop.test")
    assert (saved["scope"], saved["who"]) == ("always", "cli") and saved["last_use"]
    await world.cli("approvals", "revoke", written["id"])
    assert listed(world) == ["intranet.test:80"]


async def test_the_console_answers_checks_suggests_and_revokes(world):
    client = await signed_in(world)
    await tell(world, f"run: {CURL} other.test", "once")
    await world.chat.say(world.owner, f"run: {CURL} other.test/second")
    await world.card(world.owner)
    (request,) = await client.waiting()
    assert "other.test/second" in await client.get("approvals")
    await client.post("answer", request=request, choice="once")
    await world.chat.sees(world.owner, "content of other.test/second")
    assert "received" in await client.get("history", view="log", event="connection")
    found = await client.get("history", q="other.test/second")
    turn = await client.get("history", entry=re.search(r"entry=(\d+)", found)[1])
    assert "Allowed: Once by console:owner" in turn and "1 connection," in turn
    assert "Add this to <code>terminal.allowed_hosts" in await client.get("overview")

    assert "It needs approval" in (await client.post("check-host", host="other.test:80")).said
    suggestion = re.search(r'"suggestion" value="(\w+)"', await client.get("suggestions"))[1]
    await client.post("accept", suggestion=suggestion)
    assert "It goes ahead unasked" in (await client.post("check-host", host="other.test:80")).said
    assert "never asks" in (await client.post("check-host", host="localhost:3000")).said
    policy = await client.get("policy")
    assert "connect to other.test:80" in policy and "Check host" in policy
    await client.post("revoke-grant", grant=re.findall(r'"grant" value="(\w+)"', policy)[-1])
    assert listed(world) == ["shop.test"]


async def test_metrics_count_connections_and_bytes_and_name_no_host(world):
    await tell(world, f"run: {CURL} shop.test; {CURL} shop.test")
    rows = await until(lambda: (found := world.audit(event="connection"))[1:] and found)
    _, text = await get(world, "/metrics")
    for way in ("sent", "received"):
        total = sum(row.details[way] for row in rows)
        assert total and f'gatehouse_network_bytes_total{{direction="{way}"}} {total}.0' in text
    assert 'event="connection",outcome="closed"} 2.0' in text and "shop.test" not in text
    assert len(world.audit(event="decision", rule="network-host")) == 1
    counts = "({sent} bytes sent, {received} received)".format_map(rows[0].details)
    assert f"shop.test:80  {counts}" in (await world.cli("audit", "list")).stdout


async def test_a_program_asks_for_a_host_through_the_api(world, lab):
    token = new_token(world)

    async def ask(host):
        body = {"kind": "host", "text": host, "detail": "to post the report"}
        _, made = await call(world, token, "POST", json=body)
        return made["id"]

    async def state(request):
        return (await call(world, token, "GET", f"/{request}?wait=60"))[1]["state"]

    for host, expected in (("shop.test", "allowed"), (METADATA, "blocked"), ("a b", "blocked")):
        assert await state(await ask(host)) == expected
    own_port = world.gateway.http.url.rpartition(":")[2]
    assert await state(await ask(f"localhost:{own_port}")) == "blocked"
    await ask("localhost:5432")
    assert "network-loopback" in (await world.card(world.owner, "localhost:5432")).text
    request = await ask("other.test:22")
    card = await world.card(world.owner, "connect to other.test:22")
    assert "to post the report" in card.text and "outside the gateway's sandbox" in card.text
    await world.stop()
    await world.start()
    await world.chat.press(world.owner, card, "always")
    assert await state(request) == "approved" and "other.test:22" in listed(world)
    assert not lab.packets()
