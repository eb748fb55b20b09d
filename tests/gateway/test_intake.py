"""Strangers, bots, floods, and settings that change under a running gateway."""

import pytest
import structlog

from gateway.access.refusal_log import LINES_A_MINUTE
from gateway.chat import waiting
from gateway.chat.intake import MAX_BOT_TURNS
from tests.support import until


async def served(world):
    """Everything said so far has passed intake once this returns."""
    count = len(world.model.requests)
    await world.chat.say(world.owner, f"marker {count}")
    await world.chat.sees(world.owner, f"echo: marker {count}")
    await world.idle()


async def test_a_flood_of_strangers_stores_and_logs_little(world):
    with structlog.testing.capture_logs() as logged:
        for number in range(100, 700):
            await world.chat.say(world.chat.user(number), "spam")
        await served(world)
    assert sum(line["event"] == "unauthorized" for line in logged) == LINES_A_MINUTE
    assert world.query("SELECT count(*) FROM inbox") == [(1,)]
    assert len(world.audit()) <= 3
    await until(lambda: sum("pairing code" in m.text for m in world.chat.messages) == 3)


async def test_replayed_history_gets_no_pairing_code(world):
    await world.chat.say(world.stranger, "long ago", age=3600)
    await served(world)
    assert not world.chat.history(world.stranger)


async def test_decline_answers_once_and_ignore_never(world):
    world.configure(unauthorized_dm_behavior="decline", unauthorized_dm_decline_message="No, ta.")
    await world.chat.say(world.stranger, "one")
    await world.chat.say(world.stranger, "two")
    await served(world)
    assert world.chat.screen(world.stranger) == "No, ta."

    world.configure(platforms={"telegram": {"unauthorized_dm_behavior": "ignore"}})
    await world.chat.say(world.chat.user(8), "three")
    await served(world)
    assert not world.chat.history(world.chat.user(8))


async def test_a_rejected_stranger_stays_out(world):
    await world.chat.say(world.stranger, "hi")
    notice = await world.card(world.owner, label="reject")
    await world.chat.press(world.user, notice, "approve")
    await until(lambda: world.chat.toasts)
    await world.chat.press(world.owner, notice, "reject")
    await until(lambda: "rejected" in notice.text)
    assert not world.query("SELECT * FROM paired")


async def test_allowed_bots_need_a_mention_and_get_few_turns_in_a_row(world):
    world.configure(platforms={"telegram": {"allow_bots": "mentions"}})
    group = world.chat.group
    await world.chat.say(world.owner, "start", chat=group)
    answer = await world.chat.sees(group, "echo: start")
    await world.chat.say(world.user, "reply", chat=group, bot=True, mention=False, reply_to=answer)
    for _ in range(MAX_BOT_TURNS + 2):
        await world.chat.say(world.user, "beep", chat=group, bot=True)
    await served(world)
    assert world.chat.screen(group).count("echo: beep") == MAX_BOT_TURNS
    assert "echo: reply" not in world.chat.screen(group)


async def test_channel_lists_decide_where_the_bot_listens(world):
    group = world.chat.group
    world.configure(platforms={"telegram": {"free_response_channels": [group]}})
    await world.chat.say(world.owner, "unprompted", chat=group, mention=False)
    await world.chat.sees(group, "echo: unprompted")
    world.configure(platforms={"telegram": {"allowed_channels": ["-5"]}})
    await world.chat.say(world.owner, "elsewhere", chat=group)
    await served(world)
    assert "elsewhere" not in world.chat.screen(group)


@pytest.mark.parametrize("approvals", ["[unclosed", "{rules: [{why: no key or program}]}"])
async def test_a_bad_edit_keeps_the_policy_and_tells_the_owner(world, approvals):
    world.home.config.write_text(f"approvals: {approvals}\n")
    await world.chat.sees(world.owner, "last good ones stay")
    await world.chat.say(world.owner, "/status")
    await world.chat.sees(world.owner, "Degraded")
    job, _ = await world.ask()
    assert not job.runs


async def test_loosening_is_announced_and_audited(world):
    world.configure(approvals={"mode": "off"})
    notice = await world.chat.sees(world.owner, "loosened")
    assert "approvals.mode" in notice.text
    assert [row.outcome for row in world.audit(event="policy")] == ["loosened"]


async def test_loosening_while_the_gateway_is_down_is_announced_and_audited_once(world):
    world.configure(approvals={"deny": ["git push*"]})
    await until(lambda: world.query("SELECT 1 FROM adapter_state WHERE value LIKE '%git push%'"))
    await world.stop()
    world.configure(approvals={"mode": "off", "deny": []})
    await world.start()
    notice = await world.chat.sees(world.owner, "loosened")
    assert "approvals.mode" in notice.text and "git push" in notice.text
    await world.stop()
    await world.start()
    assert [row.outcome for row in world.audit(event="policy")] == ["changed", "loosened"]
    assert world.chat.token not in str(world.query("SELECT * FROM adapter_state"))


async def test_an_old_message_is_confirmed_before_it_is_acted_on(world):
    await world.chat.say(world.owner, "/yolo", age=7200)
    await world.chat.sees(world.owner, "waited too long")
    await world.chat.say(world.owner, "from last night", age=7200)
    card = await world.card(world.owner, "from last night")
    assert not world.model.requests
    await world.chat.press(world.owner, card, "once")
    await world.chat.sees(world.owner, "echo: from last night")


async def test_a_crowded_gateway_still_serves_its_owners(world, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_CONVERSATIONS", 0)
    await world.chat.say(world.user, "hello")
    await world.chat.sees(world.user, "Too many conversations")
    await served(world)


async def test_a_platform_that_is_switched_on_takes_up_its_open_turns(world):
    job, card = await world.ask()
    await world.stop()
    world.configure(platforms={"telegram": {"enabled": False}})
    world.chats = {}
    await world.start()
    world.configure(platforms={"telegram": {"enabled": True}})
    await world.chat.press(world.owner, card, "once")
    await until(lambda: job.runs)


async def test_settings_that_cannot_connect_leave_the_working_bot_up(world):
    world.configure(platforms={"telegram": {"webhook_url": "https://127.0.0.1/x"}})
    await world.chat.sees(world.owner, "TELEGRAM_WEBHOOK_SECRET")
    await served(world)
    await world.chat.say(world.owner, "/restart")
    await world.chat.sees(world.owner, "would not come back")
