"""The Policy page says what the gate then does."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.people import Chat, Conversation
from tests.console.support import signed_in
from tests.console.test_pages import words
from tests.support import until


async def verdict(client, command, seat=""):
    return words((await client.post("check", command=command, **{"as": seat})).said)


async def what_happens(world, user, command):
    """In the page's words."""
    before = world.audit(limit=1)[0].id
    await world.chat.say(user, f"run: {command}")

    def outcomes():
        return [e.outcome for e in world.audit() if e.id > before and e.subject == command]

    await until(outcomes)
    if "asked" in outcomes() and "undeliverable" not in outcomes():
        return "ask"
    return "allow" if "allowed" in outcomes() else "block"


PAIR = {"ana": ["telegram:1002"], "bo": ["telegram:1003"]}
OPEN = {"gateway": {"allow_all_users": True}}
CASES = [
    ({}, "owner", "true", "allow", "No rule matches it"),
    ({}, "owner", "rm -r absent", "ask", "Asked telegram:1001"),
    ({}, "user", "rm -r absent", "ask", "Session would cover"),
    ({"approvals": {"mode": "off"}}, "user", "rm -r absent", "allow", "approvals.mode is off"),
    ({"approvals": {"yolo": True}}, "owner", "rm -r absent", "allow", "YOLO is on"),
    ({"approvals": {"yolo": True}}, "user", "rm -r absent", "ask", "recursive delete"),
    ({"approvals": {"mode": "off", "ask": ["true"]}}, "owner", "true", "ask", "every time"),
    ({"approvals": {"deny": ["tr*"]}}, "owner", "true", "block", "approvals.deny: tr*"),
    ({"approvals": {"quorum": 2}}, "owner", "rm -r absent", "block", "0 can be reached"),
    (
        {"approvals": {"yolo": True, "quorum": 2, "approvers": PAIR}},
        *("owner", "rm -r absent", "ask", "2 different people out of ana, bo"),
    ),
    (OPEN, "stranger", "true", "ask", "Each action of a guest needs an owner"),
]


@pytest.mark.parametrize(("settings", "who", "command", "effect", "why"), CASES)
async def test_a_verdict_is_what_then_happens(world, settings, who, command, effect, why):
    world.configure(**settings)
    client, user = await signed_in(world), getattr(world, who)
    said = await verdict(client, command, f"telegram:{'*' if who == 'stranger' else user}")
    assert said.startswith(effect) and why in said
    assert not world.audit(event="decision") and not world.audit(event="request")
    assert await what_happens(world, user, command) == effect


async def test_a_command_that_only_leaves_the_sandbox_is_not_green(world):
    said = await verdict(await signed_in(world), "sudo ls")
    assert said.startswith("ask It needs approval") and "the host, with no sandbox" in said


async def test_smart_mode_says_what_a_model_may_do_and_asks_none(world):
    world.configure(approvals={"mode": "smart"})
    client = await signed_in(world)
    assert "unless a model allows it" in await verdict(client, "rm -r absent")
    assert "but not allow it" in await verdict(client, "sudo ls")
    assert not world.model.requests


async def test_a_session_grant_counts_in_its_own_conversation_until_it_is_revoked(world):
    client, group = await signed_in(world), world.chat.group
    job, card = await world.ask(world.owner, chat=group)
    await world.chat.press(world.owner, card, "session")
    await until(lambda: job.runs)
    page = await client.get("policy")
    seat = re.search(rf'value="([^"]+)">[^<]+:{world.owner}\) in chat {group}, owner', page)[1]
    assert (await verdict(client, job.command, seat)).startswith("allow")
    assert (await verdict(client, job.command, f"telegram:{world.owner}")).startswith("ask")

    await client.post("revoke-grant", grant=re.search(r'"grant" value="(\w+)"', page)[1])
    assert "no longer listed" in await verdict(client, job.command, seat)


async def test_yolo_counts_only_where_it_was_switched_on(world):
    client = await signed_in(world)
    await world.chat.say(world.owner, "/yolo on")
    await until(lambda: any(world.gateway.gate.yolo.values()))
    assert "YOLO is on" in await verdict(client, "rm -r absent", f"telegram:{world.owner}")
    assert (await verdict(client, "rm -r absent")).startswith("ask")
    assert "no longer listed" in await verdict(client, "true", f"telegram:{world.stranger}")


async def test_relayed_calls_and_named_hosts_count_towards_the_verdict(world):
    hosts = {"allowed_hosts": ["shop.test"], "denied_hosts": ["bad.test"]}
    world.configure(terminal={"network": "ask", "relays": ["gh"], **hosts})
    client = await signed_in(world)
    await world.chat.say(world.owner, "run: true")  # The backend follows its settings.
    await until(lambda: world.audit(event="result"))
    for command, start in (
        ("gh pr view 7", "allow"),
        ("gh pr merge 7", "ask It starts, but a step on the way needs approval"),
        ("curl https://shop.test/a", "allow"),
        ("curl https://other.test/a", "ask It starts"),
        ("curl https://bad.test/a", "block It starts"),
    ):
        assert (await verdict(client, command)).startswith(start), command
    assert "nobody has allowed" not in await verdict(client, "curl https://shop.test/a")
    assert "nobody has allowed" in await verdict(client, "curl https://other.test/a")
    assert "Because gh is relayed" in await verdict(client, "gh pr view", f"telegram:{world.user}")


async def test_hosts_relays_and_secrets_are_shown_by_name(world):
    world.home.env.write_text("SHOP_TOKEN=a-value-that-nobody-sees\n")
    secrets = {"SHOP_TOKEN": {"hosts": ["shop.test"], "users": ["telegram:1002"]}}
    secrets["UNSET"] = {"hosts": ["other.test"]}
    hosts = {"allowed_hosts": ["shop.test"], "denied_hosts": ["bad.test"]}
    world.configure(terminal={"network": "ask", "relays": ["gh"], "secrets": secrets, **hosts})
    page = words(await (await signed_in(world)).get("policy"))
    for fact in (
        "Nothing has been granted",
        "written connect to shop.test",
        "denied bad.test",
        " gh ",
        "SHOP_TOKEN It goes only to shop.test , for owners and telegram:1002",
        "not working UNSET",
        "because it is not set",
    ):
        assert fact in page
    assert "nobody-sees" not in page


@given(
    st.builds(Conversation, st.builds(Chat, st.text(), st.text(), st.text()), st.text(), st.text())
)
def test_a_conversation_is_read_back_from_its_key(conversation):
    assert Conversation.from_key(conversation.key) == conversation
