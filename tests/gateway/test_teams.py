"""Roles, named approvers and quorums."""

import json

import pytest

from tests.harness import PLATFORMS, make_world
from tests.support import until


@pytest.fixture
async def team(home):
    async with make_world(home, *PLATFORMS) as world:
        world.telegram, world.discord, world.slack = world.chats.values()
        world.configure(
            approvals={
                "approvers": {
                    "ana": [f"telegram:{world.telegram.user(2)}", f"slack:{world.slack.user(2)}"],
                    "bo": [f"discord:{world.discord.user(2)}"],
                    "asker": [f"slack:{world.slack.user(1)}"],
                }
            }
        )
        await world.start()
        yield world


async def test_a_request_on_slack_is_approved_from_telegram(team):
    job, asker = team.job(), team.slack.user(1)
    del team.config["approvals"]["approvers"]["asker"]
    team.configure()
    await team.slack.say(asker, f"run: {job.command}")
    notice = await team.slack.sees(asker, "Waiting for ana or bo")
    cards = [await team.card(chat.user(2), job.command, on=chat) for chat in team.chats.values()]
    await team.slack.say(asker, "!approve")
    await team.slack.sees(asker, "Nothing here is waiting for your answer")

    await team.telegram.press(team.telegram.user(2), cards[0], "once")
    await team.slack.sees(asker, "exit 0")
    await team.idle()
    assert job.runs == 1
    assert all("Approved once" in each.text and not each.buttons for each in (*cards, notice))


async def test_a_quorum_needs_two_different_people_and_neither_is_the_requester(team):
    team.configure(approvals={"quorum": {"recursive delete": 2}})
    job, asker = team.job(), team.slack.user(1)
    await team.slack.say(asker, f"run: {job.command}")
    await team.slack.sees(asker, "Waiting for 2 of ana, bo")
    cards = {name: await team.card(chat.user(2), on=chat) for name, chat in team.chats.items()}
    for chat in (team.telegram, team.slack):  # Both are ana.
        await chat.press(chat.user(2), cards[chat.platform], "session")
        await until(lambda chat=chat: chat.toasts)
    await until(lambda: "agrees" in cards["discord"].text)
    assert not job.runs and not any(message.buttons for message in team.slack.history(asker))

    await team.discord.press(team.discord.user(2), cards["discord"], "once")
    await team.slack.sees(asker, "exit 0")
    assert job.runs == 1 and "Approved once" in cards["discord"].text


async def test_a_dead_platform_takes_down_no_other(team):
    team.discord.revoke_token()
    team.discord.outage(600)
    team.slack.outage(600)
    await team.telegram.say(team.owner, "still here")
    await team.telegram.sees(team.owner, "echo: still here")


async def test_eligibility_is_checked_when_the_answer_comes(world):
    ana, bo = f"telegram:{world.user}", f"telegram:{world.other}"
    world.configure(approvals={"approvers": {"ana": [ana], "bo": [bo]}})
    job = world.job()
    await world.chat.say(world.owner, f"run: {job.command}")
    card = await world.card(world.user)
    del world.config["approvals"]["approvers"]["ana"]
    world.configure()
    await world.chat.press(world.user, card, "once")
    await until(lambda: world.chat.toasts)
    assert "not yours" in world.chat.toasts[0][1] and not job.runs


@pytest.mark.parametrize("restart", [False, True])
async def test_an_approver_added_later_is_sent_the_open_card_once(world, restart):
    world.configure(approvals={"approvers": {"ana": [f"telegram:{world.user}"]}})
    job = world.job()
    await world.chat.say(world.owner, f"run: {job.command}")
    first = await world.card(world.user)
    if restart:
        await world.stop()
    world.configure(approvals={"approvers": {"bo": [f"telegram:{world.other}"]}})
    if restart:
        await world.start()
    late = await world.card(world.other, job.command)
    await world.chat.sees(world.owner, "Waiting for ana or bo")
    await world.gateway.cards.follow()
    await world.chat.press(world.other, late, "once")
    await world.chat.sees(world.owner, "exit 0")
    await world.idle()
    assert job.runs == 1 and "Approved once" in first.text
    assert len(world.chat.history(world.user)) == len(world.chat.history(world.other)) == 1


async def test_each_call_of_a_guest_needs_an_owner(world):
    world.configure(gateway={"allow_all_users": True})
    await world.chat.say(world.stranger, "run: echo harmless")
    await world.chat.sees(world.stranger, f"Waiting for telegram:{world.owner}")
    card = await world.card(world.owner, "echo harmless")
    assert list(card.buttons) == ["Allow once", "Deny"]
    await world.chat.press(world.owner, card, "once")
    await world.chat.sees(world.stranger, "exit 0")


async def test_a_user_answers_for_the_sandbox_but_not_for_the_host_or_always(world):
    _, card = await world.ask(world.user)
    assert "Allow always" not in card.buttons
    await world.chat.say(world.user, "/approve always")
    await world.chat.sees(world.user, "Only an owner")
    await world.chat.say(world.user, "/stop")
    await world.chat.sees(world.user, "Stopped.")

    await world.chat.say(world.user, "host: echo outside")
    card = await world.card(world.owner, "echo outside")
    assert "the host, with no sandbox" in card.text


async def test_with_nobody_to_ask_the_denial_says_how_to_name_someone(world):
    world.configure(approvals={"quorum": 2})
    job = world.job()
    await world.chat.say(world.owner, f"run: {job.command}")
    await world.chat.sees(world.owner, "approvals.approvers")
    await world.chat.sees(world.owner, "UNDELIVERABLE")
    assert "approvals.approvers" not in str(world.model.requests) and not job.runs


async def test_a_card_that_cannot_be_sent_denies_at_once(world):
    world.chat.block(world.owner)
    await world.chat.say(world.user, "host: echo outside")
    await world.chat.sees(world.user, "UNDELIVERABLE")


async def test_revoking_someone_cancels_their_card_and_refuses_their_next_message(world):
    await world.chat.say(world.stranger, "hi")
    code = (await world.chat.sees(world.stranger, "code is")).text.partition("code is ")[2][:8]
    assert (await world.cli("pairing", "approve", "telegram", code.lower())).returncode == 0
    await world.chat.sees(world.stranger, "You are paired")
    _, card = await world.ask(world.stranger)
    await world.cli("pairing", "revoke", "telegram", world.stranger)
    await until(lambda: "Cancelled" in card.text)
    await world.chat.say(world.stranger, "again")
    await world.chat.say(world.owner, "marker")
    await world.chat.sees(world.owner, "echo: marker")
    assert "echo: again" not in world.chat.screen(world.stranger)


async def test_a_former_owner_loses_the_host_and_is_told_what_was_dropped(world):
    owners = [f"telegram:{world.owner}", f"telegram:{world.user}"]
    world.configure(gateway={"owners": owners})
    arguments = {"command": "echo outside", "host": True, "workdir": "/"}
    order = f"tool: terminal {json.dumps(arguments)}"
    await world.chat.say(world.user, order)
    await world.chat.press(world.user, await world.card(world.user), "session")
    await world.chat.sees(world.user, "exit 0")
    await world.idle()
    world.configure(gateway={"owners": owners[:1]})
    await world.chat.say(world.user, order)
    await world.card(world.owner, "echo outside")

    await world.ask()
    world.configure(gateway={"owners": owners[1:]})
    await world.chat.sees(world.owner, "Your access changed, so 1 message(s)")


async def test_revoking_someone_stops_their_background_commands(world):
    await world.chat.say(world.user, 'tool: terminal {"command": "sleep 600", "background": true}')
    await world.chat.sees(world.user, "Started background")
    assert world.gateway.processes.callers()
    world.configure(platforms={"telegram": {"allow_from": [world.owner]}})
    await until(lambda: not world.gateway.processes.callers())


async def test_a_misspelt_quorum_key_is_an_error(world):
    world.configure(approvals={"quorum": {"recursive-delete": 2}})
    await world.chat.sees(world.owner, "Did you mean 'recursive delete'?")


async def test_yolo_does_not_stand_in_for_a_quorum(world):
    world.configure(approvals={"quorum": {"recursive delete": 2}})
    job = world.job()
    await world.chat.say(world.owner, "/yolo")
    await world.chat.say(world.owner, f"run: {job.command}")
    await world.chat.sees(world.owner, "UNDELIVERABLE")
    assert not job.runs


async def test_access_lost_while_the_gateway_was_down_closes_the_cards(world):
    cards = [(await world.ask(person))[1] for person in (world.owner, world.user)]
    await world.stop()
    world.configure(
        gateway={"owners": [f"telegram:{world.other}"]},
        platforms={"telegram": {"allow_from": [world.owner, world.other]}},
    )
    await world.start()
    await until(lambda: all("Cancelled" in card.text for card in cards))


async def test_a_guests_file_is_not_saved(world):
    world.configure(gateway={"allow_all_users": True})
    await world.chat.say(world.stranger, "here", file=("a.txt", "text/plain", b"x"))
    await world.chat.sees(world.stranger, "not saved")
    assert not list(world.home.path.parent.rglob("*a.txt"))


async def test_approve_works_in_a_slack_thread_under_the_bots_own_message(home):
    async with make_world(home, "slack") as world:
        await world.start()
        await world.chat.say(world.owner, "hello")
        root = await world.chat.sees(world.owner, "echo: hello")
        job, card = await world.ask(thread=root.id)
        await world.chat.say(world.owner, "!approve", thread=card.thread)
        await until(lambda: job.runs)
