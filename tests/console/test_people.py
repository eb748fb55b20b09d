"""What the settings still say of a person after a revoke."""

import re

from tests.console.support import signed_in
from tests.console.test_pages import words


async def revoke(client, user):
    return (await client.post("revoke-person", platform="telegram", user=user)).said


async def test_a_revoke_says_what_is_left_and_each_entry_can_be_removed(world):
    key, owner = f"telegram:{world.user}", f"telegram:{world.owner}"
    world.configure(
        gateway={"owners": [owner, key]},
        approvals={"approvers": {"ana": [key], "bo": [owner]}},
        terminal={"secrets": {"SHOP_TOKEN": {"hosts": ["shop.test"], "users": [key]}}},
        platforms={"telegram": {"allow_admin_from": [world.user], "home_channel": world.user}},
    )
    client = await signed_in(world)
    refused = await client.post("remove-mention", setting="gateway.owners", entry=key)
    assert refused.status == 400 and "is admitted" in refused.said

    said = await revoke(client, world.user)
    for left in ("are an owner", "are an approver", "able to use SHOP_TOKEN", "home_channel"):
        assert left in said
    page = await client.get("people")
    assert "whom nothing admits" not in page
    entries = re.findall(r'"setting" value="(.+?)">.*?"entry" value="(.+?)"', page, re.DOTALL)
    assert len(entries) == 4
    for setting, entry in entries:
        removed = await client.post("remove-mention", setting=setting, entry=entry)
        assert removed.said == f"Removed {key} from {setting}."
    assert world.home.config.read_text().count(world.user) == 1  # The home channel.
    assert world.gateway.source.current.gateway.owners == (owner,)
    assert len(world.audit(event="access", outcome="removed")) == 4


async def test_a_returning_owner_is_announced_wherever_pairing_is_approved(world):
    world.configure(gateway={"owners": [f"telegram:{world.owner}", f"telegram:{world.stranger}"]})
    await world.chat.say(world.stranger, "hello")
    warning = "gateway.owners names them, so once admitted they are an owner."
    notice = await world.card(world.owner, label="approve")
    assert warning in notice.text
    assert warning in words(await (await signed_in(world)).get("people"))
    await world.chat.press(world.owner, notice, "approve")
    await world.chat.sees(world.stranger, "You are paired")
    assert warning in (await world.cli("pairing", "revoke", "telegram", world.stranger)).stdout


async def test_the_last_named_owner_stays_since_everyone_listed_would_become_one(world):
    client, key = await signed_in(world), f"telegram:{world.owner}"
    await revoke(client, world.owner)
    assert "remove-mention" not in await client.get("people")
    refused = await client.post("remove-mention", setting="gateway.owners", entry=key)
    assert refused.status == 400 and "Name another" in refused.said
    assert world.gateway.source.current.gateway.owners == (key,)


async def test_the_last_approver_leaves_a_name_so_that_nobody_approves_for_themselves(world):
    key = f"telegram:{world.user}"
    world.configure(approvals={"approvers": {"ana": [key]}})
    client = await signed_in(world)
    await revoke(client, world.user)
    await client.post("remove-mention", setting="approvals.approvers.ana", entry=key)
    assert world.gateway.source.current.approvals.approvers == {"ana": ()}


async def test_an_entry_that_cannot_be_found_in_the_file_is_not_called_removed(world):
    world.home.env.write_text(f"FRIEND={world.user}\n")
    world.configure(platforms={"telegram": {"allow_from": [world.owner, "${FRIEND}"]}})
    assert "Take them out by hand" in await revoke(await signed_in(world), world.user)


async def test_a_person_who_is_listed_by_id_is_shown_by_name_once_they_have_acted(world):
    client, name = await signed_in(world), f"Person {world.user}"
    assert name not in await client.get("people")
    await world.ask(world.user)
    for page in ("people", "policy", "overview", "health"):
        assert name in await client.get(page), page
    assert f"telegram:{world.other}" not in await client.get("people", find=name)
    turn = await client.get("history", entry=world.audit(event="request")[0].id)
    assert "In a direct chat on telegram" in turn
