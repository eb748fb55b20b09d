"""From a command's connection to a card in a chat, and back."""

import asyncio
import json
import signal

import pytest

from approvals.decision import MAX_HOST_CARDS, MAX_HOST_REFUSALS
from approvals.standing import grants
from core.database import transaction
from sandbox.network import namespace
from tests.acp.test_acp_agent import AGENT, answer
from tests.gateway.test_cron import add, fire, say
from tests.network.chatting import CURL, TOKEN, gated_world, grant_id, listed, requests, tell
from tests.network.judge import python
from tests.network.lab import METADATA, PRIVATE
from tests.standins.model import run
from tests.support import until
from tests.tool_support import system_prompt

pytestmark = pytest.mark.slow

OTHER = f"run: {CURL} http://other.test/"
UNTIL_GO = "until [ -e go ]; do sleep 0.05; done"
SECRET = f'{CURL} -H "Authorization: Bearer $SHOP_TOKEN"'


async def test_a_card_names_host_port_and_command_and_once_covers_that_command(world, lab):
    command = f"{CURL} https://shop.test/a; {CURL} https://other.test/b https://other.test/c"
    await world.chat.say(world.owner, f"run: {command}")
    card = await world.card(world.owner, "connect to other.test:443")
    assert command in card.text and "Once covers this command" in card.text
    assert "other.test" not in lab.looked_up
    await world.chat.press(world.owner, card, "once")
    await world.chat.sees(world.owner, "content of other.test/bcontent of other.test/c")

    result, _ = await tell(world, f"run: {CURL} https://other.test/d", "deny")
    assert "other.test:443 was refused" in result and "said no" in result
    assert [path for _, _, path in lab.seen] == ["/a", "/b", "/c"]
    first, second = await until(lambda: (rows := world.audit(event="connection"))[1:] and rows)
    assert (second.details["host"], second.details["port"]) == ("other.test", 443)
    assert 0 < first.details["sent"] < first.details["received"]


async def test_always_lists_the_host_while_the_command_runs_on(world):
    result, _ = await tell(world, f"run: {CURL} http://other.test/", "always")
    assert "content of other.test" in result and listed(world) == ["shop.test", "other.test:80"]
    result, _ = await tell(world, f"run: {CURL} http://other.test/", user=world.user)
    assert "content of other.test" in result


async def test_session_serves_its_own_conversation_until_new(world):
    world.configure(
        gateway={"owners": [f"telegram:{world.owner}", f"telegram:{world.other}"]},
        approvals={"destructive_slash_confirm": False},
    )
    await tell(world, OTHER, "session")
    assert "content of other.test" in (await tell(world, OTHER))[0]
    assert (
        "other.test:443 was refused" in (await tell(world, OTHER.replace("p:", "ps:"), "deny"))[0]
    )
    assert "was refused" in (await tell(world, OTHER, "deny", user=world.other))[0]
    await say(world, world.owner, "/new")
    assert "was refused" in (await tell(world, OTHER, "deny"))[0]


async def test_once_serves_no_other_command_that_runs_beside_it_in_the_workspace(world, lab):
    world.configure(gateway={"owners": [f"telegram:{world.owner}", f"telegram:{world.other}"]})
    await world.chat.say(world.owner, f"{OTHER}mine; until [ -e done ]; do sleep 0.05; done")
    await world.chat.press(world.owner, await world.card(world.owner), "once")
    await until(lambda: lab.seen)
    result, _ = await tell(world, f"{OTHER}theirs; touch done", "deny", user=world.other)
    assert "was refused" in result and lab.seen == [("GET", "other.test", "/mine")]


async def test_the_clock_stops_and_a_client_that_gave_up_is_run_again(world, lab):
    await world.chat.say(world.owner, "run: curl -s -m 1 -d order=1 other.test; touch ended")
    card = await world.card(world.owner)
    await until((world.workspace / "ended").exists)
    (origin,) = world.gateway.connections._commands
    assert origin.clock.is_paused
    await world.chat.press(world.owner, card, "session")
    await world.chat.sees(world.owner, "so run it again")
    assert not lab.seen and not origin.clock.is_paused


async def test_once_passes_to_the_one_run_that_the_model_is_told_to_make(world, lab):
    command = "curl -sS -m $(cat patience) -d order=1 other.test; touch ended"
    (world.workspace / "patience").write_text("1")
    await world.chat.say(world.owner, "\n".join([f"run: {command}"] * 3))
    card = await world.card(world.owner)
    await until((world.workspace / "ended").exists)
    (world.workspace / "patience").write_text("100")
    await world.chat.press(world.owner, card, "once")
    await until(lambda: not card.buttons)
    await world.chat.press(world.owner, await world.card(world.owner), "deny")
    told = (await world.chat.sees(world.owner, "result:")).text.split("</untrusted>")
    assert "run it again" in told[0] and "content of" in told[1] and "said no" in told[2]
    assert len(lab.seen) == 1


async def test_a_secrets_once_passes_to_that_run_too_and_still_covers_one_request(world, lab):
    world.configure(terminal={"secrets": {"SHOP_TOKEN": {"hosts": ["shop.test"]}}})
    post = f"{SECRET} -d x=1 https://shop.test/orders"
    command = f"if [ -e ended ]; then {post}; {post}; else {post} & {UNTIL_GO}; kill $!; wait; fi"
    await world.chat.say(world.owner, "\n".join([f"run: {command}; touch ended"] * 2))
    card = await world.card(world.owner, "POST /orders")
    (world.workspace / "go").touch()
    await until((world.workspace / "ended").exists)
    await world.chat.press(world.owner, card, "once")
    await until(lambda: not card.buttons)
    await world.chat.press(world.owner, await world.card(world.owner), "deny")
    await world.chat.sees(world.owner, "run it again")
    assert len(lab.seen) == 1


async def test_a_program_that_tried_again_by_itself_is_not_run_again(world, lab):
    command = f"curl -s -m 1 other.test || {{ touch again; {CURL} other.test; }}"
    await world.chat.say(world.owner, f"run: {command}\nrun: {command}")
    card = await world.card(world.owner)
    await until((world.workspace / "again").exists)
    await world.chat.press(world.owner, card, "once")
    await until(lambda: not card.buttons)
    await world.chat.press(world.owner, await world.card(world.owner), "deny")
    told = (await world.chat.sees(world.owner, "result:")).text
    assert "A later try went through" in told and "run it again" not in told
    assert len(lab.seen) == 1


async def test_a_turn_waits_on_a_person_during_its_commands_card_but_not_a_background_ones(world):
    def waiting():
        return [queues.waiting for queues in world.gateway.conversations.busy.values()]

    later = json.dumps({"command": f"{UNTIL_GO}; {CURL} late.test", "background": True})
    then = "touch go; until [ -e end ]; do sleep 0.05; done"
    await world.chat.say(world.owner, f"tool: terminal {later}\n{OTHER}; {then}")
    card = await world.card(world.owner, "other.test:80")
    assert waiting() == [True]
    await world.chat.press(world.owner, card, "once")
    await world.card(world.owner, "late.test:80")
    assert waiting() == [False]


async def test_a_stop_does_not_wait_for_a_card_that_nobody_can_answer_any_more(lab, home):
    async with gated_world(home) as world:
        world.configure(gateway={"drain_seconds": 600})
        await world.spawn()
        await world.chat.say(world.owner, f"run: echo x >> ran; {CURL} other.test")
        card = await world.card(world.owner)
        assert await asyncio.wait_for(world.kill(signal.SIGTERM), 60) == 0
        await world.spawn()
        await world.chat.sees(world.owner, "OUTCOME UNKNOWN")
        await until(lambda: "nothing was sent" in card.text and not card.buttons)
        assert (world.workspace / "ran").read_text() == "x\n" and not lab.looked_up


def many(count, at_once):
    """A script that wants so many hosts, and prints how many answered."""
    return "run: " + python(
        "import urllib.request as u, concurrent.futures as c;"
        f"p = c.ThreadPoolExecutor({at_once});"
        f"f = [p.submit(u.urlopen, f'http://h{{n}}.test/') for n in range({count})];"
        "print('reached', sum(not each.exception() for each in f))"
    )


@pytest.fixture
def scripts(world):
    world.configure(command_allowlist=["script execution via -e/-c flag"])


async def test_hosts_that_are_wanted_together_share_a_card(world, scripts, monkeypatch):
    gate = world.gateway.connections
    judge = gate._until_decided

    async def once_all_wait(command, attempt):
        await until(lambda: command.cards or len(command.waiting) == 3)
        return await judge(command, attempt)

    monkeypatch.setattr(gate, "_until_decided", once_all_wait)
    result, (card,) = await tell(world, many(3, 3), "always")
    wanted = {f"h{n}.test:80" for n in range(3)}
    assert "reached 3" in result and all(each in card for each in wanted)
    assert set(listed(world)) == {"shop.test", *wanted}


@pytest.mark.parametrize(
    ("answers", "at_once"), [(["deny"] * MAX_HOST_REFUSALS, 50), (["once"] * MAX_HOST_CARDS, 1)]
)
async def test_a_thousand_hosts_raise_few_cards(world, lab, scripts, answers, at_once):
    result, _ = await tell(world, many(1000, at_once), *answers)
    reached = answers.count("once")
    assert f"reached {reached}\n" in result and len(set(lab.looked_up)) == reached
    rows = world.query("SELECT count(*) FROM audit WHERE subject LIKE 'connect to %'")[0][0]
    assert rows < 300


async def test_what_is_forbidden_is_refused_in_every_mode_with_no_card(world, lab):
    lab.names["alias.test"] = METADATA
    world.configure(
        approvals={"mode": "off"},
        terminal={"allowed_hosts": ["*.test", "host.internal:*"], "denied_hosts": ["*.bad.test"]},
        security={"website_blocklist": {"enabled": True, "domains": ["other.test"]}},
    )
    own = f"host.internal:{world.gateway.http.url.rpartition(':')[2]}"
    targets = ["a.bad.test:80", "other.test:80", "alias.test:80", f"{METADATA}:80", own]
    result, _ = await tell(world, f"run: {CURL} {' '.join(targets)} unlisted.shop.test")
    assert all(f"{target} was refused" in result for target in targets)
    assert lab.seen == [("GET", "unlisted.shop.test", "/")]
    assert not {"a.bad.test", "other.test"} & set(lab.looked_up)
    blocked = {row.subject for row in world.audit(outcome="blocked")}
    assert blocked == {f"connect to {target}" for target in targets}


async def test_only_a_hand_written_exact_entry_holds_for_a_private_address(world, lab):
    order = f"run: {CURL} http://intranet.test/"
    world.configure(terminal={"allowed_hosts": ["intranet.test"]})
    assert "content of intranet" in (await tell(world, order))[0]
    world.configure(terminal={"allowed_hosts": ["*.test"]})
    assert "private address" in (await tell(world, order, "deny"))[1][0]

    world.configure(terminal={"allowed_hosts": ["shop.test"]})
    result, (first, second) = await tell(world, order, "always", "deny")
    assert "private" not in first and "private address" in second and "was refused" in result
    assert f"intranet.test leads to {PRIVATE}" in second
    assert "intranet.test:80" in listed(world) and len(lab.seen) == 1
    assert "private address" in (await tell(world, order, "always"))[1][0]
    assert "content of intranet" in (await tell(world, order))[0]
    assert "private address" in (await tell(world, f"run: {CURL} {PRIVATE}", "deny"))[1][0]


async def test_a_private_hosts_two_yeses_are_one_grant_which_one_revoke_ends(world):
    order = f"run: {CURL} http://intranet.test/"
    await tell(world, order, "session", "session")
    grant = await grant_id(world, "intranet.test:80")
    assert f"{grant}, session, private network" in world.chat.screen(world.owner)
    await say(world, world.owner, f"/revoke {grant}")
    assert "nobody has allowed" in (await tell(world, order, "deny"))[1][0]


async def test_the_model_is_told_of_the_gate_and_of_the_secrets_that_it_may_use(world):
    world.configure(terminal={"secrets": {"SHOP_TOKEN": {"hosts": ["shop.test"]}}})
    owners, users = [await system_prompt(world, each) for each in (world.owner, world.user)]
    assert "$SHOP_TOKEN for shop.test" in owners and TOKEN not in owners
    assert "host.internal" in users and "SHOP_TOKEN" not in users
    world.configure(terminal={"network": True})
    assert "host.internal" not in await system_prompt(world)


async def test_code_asks_as_a_command_does_and_uses_a_secret(world, lab):
    world.configure(terminal={"secrets": {"SHOP_TOKEN": {"hosts": ["shop.test"]}}})
    code = """import os, urllib.request as u
u.urlopen(u.Request("https://shop.test/", headers={"X-Key": os.environ["SHOP_TOKEN"]}))
u.urlopen("https://other.test/")"""
    result, (card,) = await tell(world, f"tool: execute_code {json.dumps({'code': code})}", "deny")
    assert code in card and "other.test:443 was refused" in result
    assert [each.headers["X-Key"] for each in lab.requests] == [TOKEN]


async def test_a_user_answers_for_a_public_host_and_an_owner_for_this_machine(world, lab):
    assert "content of other" in (await tell(world, OTHER, "once", user=world.user))[0]
    order = f"run: {CURL} host.internal:{await lab.site_on_machine()}"
    result, (card,) = await tell(world, order, "once", user=world.user, approver=world.owner)
    assert "this machine itself" in card and "content of host.internal" in result


async def test_a_quorum_counts_for_hosts_and_one_persons_always_does_not_outlast_it(world):
    await tell(world, OTHER, "always")
    world.config["terminal"]["allowed_hosts"] = listed(world)
    people = {"ana": [f"telegram:{world.user}"], "bo": [f"telegram:{world.other}"]}
    world.configure(approvals={"approvers": people, "quorum": {"network-host": 2}})
    await world.chat.say(world.owner, f"{OTHER}second")
    await world.chat.sees(world.owner, "Waiting for 2 of ana, bo")
    for approver in (world.user, world.other):
        await world.chat.press(approver, await world.card(approver), "once")
    await world.chat.sees(world.owner, "content of other.test/second")


async def test_an_expiry_refuses_the_host_and_ends_the_turns_tools(world, lab):
    await world.chat.say(world.owner, f"{OTHER}; {CURL} shop.test\nrun: touch later")
    card = await world.card(world.owner)
    world.expire_cards()
    await until(lambda: "Expired, so nothing was sent" in card.text)
    await world.idle()
    assert not card.buttons and not (world.workspace / "later").exists()
    assert lab.seen == [("GET", "shop.test", "/")]


async def test_stop_withdraws_the_card(world):
    await world.chat.say(world.owner, OTHER)
    card = await world.card(world.owner)
    await world.chat.say(world.owner, "/stop")
    await until(lambda: "Cancelled" in card.text and not card.buttons)


async def test_a_background_command_asks_after_its_turn_and_its_end_withdraws_the_card(world):
    command = f"until [ -e go ]; do sleep 0.05; done; {CURL} other.test"
    await tell(world, f'tool: terminal {{"command": "{command}", "background": true}}')
    (world.workspace / "go").touch()
    card = await world.card(world.owner, "other.test:80")
    await tell(world, 'tool: process {"action": "stop", "id": 1}')
    await until(lambda: "Its command has ended" in card.text and not card.buttons)


async def test_a_card_is_withdrawn_after_a_crash_and_its_command_is_not_run_again(lab, home):
    async with gated_world(home) as world:
        await world.spawn()
        await world.chat.say(world.owner, f"run: echo x >> ran; {CURL} other.test")
        card = await world.card(world.owner)
        await world.kill()
        await world.spawn()
        await world.chat.sees(world.owner, "OUTCOME UNKNOWN")
        await until(lambda: "The gateway restarted" in card.text and not card.buttons)
        assert (world.workspace / "ran").read_text() == "x\n" and not lab.looked_up


@pytest.mark.parametrize("choice", ["session", "always"])
async def test_revoking_a_host_ends_its_open_connections(world, lab, choice):
    async def endless(request):
        await asyncio.Event().wait()

    lab.routes["/"] = endless
    await world.chat.say(world.owner, OTHER)
    await world.chat.press(world.owner, await world.card(world.owner), choice)
    await until(lambda: lab.seen)
    await world.chat.say(world.owner, f"/revoke {await grant_id(world, 'other.test:80')}")
    await world.chat.sees(world.owner, "other.test:80 was ended")
    await until(lambda: listed(world) == ["shop.test"])
    await world.idle()
    assert "was refused" in (await tell(world, OTHER, "deny"))[0]


async def test_a_persons_always_ends_with_their_access(world):
    await tell(world, OTHER, "always")
    with transaction(world.home) as db:
        grants.revoke_person(db, f"telegram:{world.owner}")
    assert "was refused" in (await tell(world, OTHER, "deny"))[0]
    await until(lambda: listed(world) == ["shop.test"])


async def test_always_counts_as_once_if_the_file_cannot_be_changed(world):
    world.home.config.write_text(world.home.config.read_text() + "broken: [\n")
    result, _ = await tell(world, OTHER, "always")
    assert "content of other" in result
    assert "Always could not be saved" in world.chat.screen(world.owner)
    assert "was refused" in (await tell(world, OTHER, "deny"))[0]


async def test_each_request_that_changes_something_with_a_secret_asks(world, lab):
    world.configure(terminal={"secrets": {"SHOP_TOKEN": {"hosts": ["shop.test"]}}})
    post = f"{SECRET} -d x=1 https://shop.test/orders"
    order = f"run: {SECRET} https://shop.test/me; {post}; {post}"
    result, cards = await tell(world, order, "once", "deny")
    assert all("shop.test:443 with SHOP_TOKEN: POST /orders" in card for card in cards)
    assert "Once covers this request" in cards[0] and "Always" not in cards[0]
    assert "A POST to shop.test:443 with SHOP_TOKEN was refused" in result
    assert [each.headers["Authorization"] for each in lab.requests] == [f"Bearer {TOKEN}"] * 2

    await tell(world, f"run: {post}; {post}; {post}/2", "session", "deny")
    assert [path for _, _, path in lab.seen] == ["/me", *["/orders"] * 3]
    result, _ = await tell(world, f"run: {post}/{'x' * 2000}")
    assert "its path is over" in result.lower() and TOKEN not in world.chat.screen(world.owner)


async def test_a_secret_serves_a_user_only_if_named_and_an_owner_answers_for_it(world, lab):
    order = f"run: {SECRET} -d x=1 https://shop.test/orders"
    world.configure(terminal={"secrets": {"SHOP_TOKEN": {"hosts": ["shop.test"]}}})
    await tell(world, order, user=world.user)
    world.configure(terminal={"secrets": {"SHOP_TOKEN": {"users": [f"telegram:{world.user}"]}}})
    await tell(world, order, "once", user=world.user, approver=world.owner)
    assert [TOKEN in each.headers["Authorization"] for each in lab.requests] == [False, True]


async def test_a_job_is_refused_a_host_until_that_job_is_granted_it(world):
    job, twin = (add(world, f"{OTHER}$RANDOM") for _ in range(2))
    assert await fire(world, job) == "blocked"
    offer = await world.card(world.owner, "connect to other.test:80", label="grant")
    await world.chat.press(world.owner, offer, "grant")
    await world.chat.sees(world.owner, "Granted to job")
    world.model.script(run(f"{CURL} other.test/another-command"))
    assert (await fire(world, job), await fire(world, twin)) == ("ok", "blocked")
    await say(world, world.owner, f"/revoke {await grant_id(world, 'other.test:80')}")
    assert await fire(world, job) == "blocked" and not requests(world)


async def test_the_terminal_chat_shows_the_card_and_takes_the_answer(world):
    done = await world.cli("chat", input=f"!{CURL} other.test\no\n")
    assert "connect to other.test:80" in done.stdout and "content of other.test/" in done.stdout


async def test_with_no_gate_only_an_owners_card_gives_a_command_the_network(lab, home, monkeypatch):
    monkeypatch.setattr(namespace, "trouble", lambda: "nftables is missing.")
    async with gated_world(home) as world:
        await world.start()
        assert "network: true" in (await tell(world, OTHER))[0] and not lab.seen
        order = 'tool: terminal {"command": "curl -sS other.test", "network": true}'
        result, (card,) = await tell(world, order, "once", user=world.user, approver=world.owner)
        assert "the whole network" in card and "content of other.test" in result

        world.configure(terminal={"sandbox": "off"})
        result, (card,) = await tell(world, OTHER, "once")
        assert "the whole network" in card and "content of other.test" in result


async def test_a_home_with_an_open_network_asks_for_no_host(world):
    await world.stop()
    del world.config["terminal"]["network"]
    world.configure()
    await world.start()
    order = f'{OTHER}\ntool: web_extract {{"urls": ["http://other.test/page"]}}'
    order += '\ntool: terminal {"command": "true", "network": true}'
    result, _ = await tell(world, order)
    assert result.count("content of other.test") == 2 and not world.audit(event="connection")


async def test_an_outside_agents_own_connection_asks_and_once_ends_with_its_turn(lab, home):
    async with gated_world(home) as world:
        world.configure(agent=dict(AGENT))
        await world.start()
        order = f"sh: {CURL} other.test"
        assert "content of other.test" in await answer(world, order, press="once")
        assert "other.test:80 was refused" in await answer(world, order, press="deny")
        assert len(lab.seen) == 1


async def test_an_outside_agents_connection_does_not_outlast_its_once(lab, home):
    ended = asyncio.Event()

    async def endless(request):
        (world.workspace / "go").touch()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    lab.routes["/"] = endless
    async with gated_world(home) as world:
        world.configure(agent=dict(AGENT))
        await world.start()
        order = f"sh: curl -s other.test >/dev/null 2>&1 & {UNTIL_GO}"
        await answer(world, order, press="once", card="Once covers this turn")
        await until(ended.is_set)


async def test_an_outside_agents_terminal_asks_and_stops_the_turns_clock(lab, home):
    async with gated_world(home) as world:
        world.configure(agent=dict(AGENT))
        await world.start()
        await world.chat.say(world.owner, f'terminal: {{"command": "{CURL} other.test"}}')
        card = await world.card(world.owner, f"{CURL} other.test")
        (followed,) = world.gateway.gate.watchers._turns.values()
        assert followed.watcher.clock.is_paused
        await world.chat.press(world.owner, card, "deny")
        await world.chat.sees(world.owner, "other.test:80 was refused")
