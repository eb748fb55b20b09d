"""Which words and taps answer which request."""

import time

import pytest

from approvals.requests.request import Choice
from gateway.cards.answers import bare_word
from tests.harness import make_world
from tests.support import until


@pytest.fixture
async def slack(home):
    async with make_world(home, "slack") as world:
        await world.start()
        yield world


@pytest.mark.parametrize(
    ("text", "choice"),
    [
        *((word, Choice.ONCE) for word in ("yes", "Yes.", " Y ", "OK!", "go", "Approve")),
        *((word, Choice.DENY) for word in ("no", "No.", "N", "deny", "CANCEL")),
        *((word, None) for word in ("yes?", "ok but check first", "yes no", "", "nope", "go on")),
    ],
)
def test_only_a_bare_word_is_an_answer(text, choice):
    assert bare_word(text) is choice


async def test_typed_answers_work_for_each_request_of_a_turn(world):
    first, second = world.job(), world.job()
    await world.chat.say(world.owner, f"run: {first.command}\nrun: {second.command}")
    await world.card(world.owner, first.command)
    await world.chat.say(world.owner, "Yes.")
    card = await world.card(world.owner, second.command)
    await world.chat.say(world.owner, "/deny not that one")
    await world.chat.sees(world.owner, "Reason: not that one")
    assert (first.runs, second.runs) == (1, 0)
    assert "Denied by" in card.text and not card.buttons


async def test_other_text_is_no_consent_and_gets_a_reminder(world):
    job, card = await world.ask()
    await world.chat.say(world.owner, "ok but check first")
    reminder = await world.chat.sees(world.owner, "not an answer")
    assert job.command in reminder.text and card.buttons and not job.runs
    assert "ok but check first" in (await world.chat.sees(world.owner, "still open")).text
    assert card.buttons and not job.runs


async def test_a_yes_from_before_the_card_approves_nothing(world):
    job, card = await world.ask()
    await world.chat.say(world.owner, "yes", age=60)
    await world.chat.sees(world.owner, "not an answer")
    assert card.buttons and not job.runs


async def test_a_yes_with_several_waiting_lists_them_and_an_id_picks_one(world):
    world.configure(approvals={"approvers": {"ana": [f"telegram:{world.other}"]}})
    first, second = world.job(), world.job()
    await world.chat.say(world.owner, f"run: {first.command}")
    await world.chat.say(world.owner, f"run: {second.command}", chat=world.chat.group)
    await world.card(world.other, first.command)
    card = await world.card(world.other, second.command)

    await world.chat.say(world.other, "yes")
    listing = await world.chat.sees(world.other, "Several requests")
    assert first.command in listing.text and second.command in listing.text
    await world.chat.say(world.other, "/approve zzzzzz")
    await world.chat.sees(world.other, "No request with that id")
    assert (first.runs, second.runs) == (0, 0)

    await world.chat.say(world.other, "/approve " + card.text.partition("/approve ")[2][:6])
    await world.chat.sees(world.chat.group, "exit 0")
    assert (first.runs, second.runs) == (0, 1)


async def test_in_a_group_a_yes_counts_only_as_a_reply_to_the_card(world):
    group = world.chat.group
    job, card = await world.ask(chat=group)
    await world.chat.say(world.owner, "yes", chat=group)
    await world.chat.sees(group, "not an answer")
    await world.chat.say(world.owner, "yes")
    await world.chat.say(world.user, "yes", chat=group, reply_to=card, mention=False)
    await world.chat.sees(world.owner, "echo: yes")
    await world.chat.sees(group, "echo: yes")
    assert not job.runs
    await world.chat.say(world.owner, "yes", chat=group, reply_to=card, mention=False)
    await until(lambda: job.runs == 1)


async def test_an_old_cards_button_never_answers_a_newer_request(world):
    old_job, old = await world.ask()
    await world.chat.say(world.owner, "no")
    await world.chat.sees(world.owner, "DENIED")
    job, card = await world.ask()
    await world.chat.press(world.owner, old, "once")
    old.old_buttons = card.buttons  # The new request's data, pressed on the old message.
    await world.chat.press(world.owner, old, "once")
    await until(lambda: len(world.chat.toasts) == 2)
    assert (old_job.runs, job.runs) == (0, 0) and card.buttons


async def test_after_a_no_the_same_command_is_refused_and_any_other_asks(world):
    job = world.job()
    await world.chat.say(world.owner, f"run: {job.command}\nrun: {job.command}\nrun: touch sneaky")
    await world.chat.press(world.owner, await world.card(world.owner), "deny")
    card = await world.card(world.owner, "touch sneaky")
    assert list(card.buttons) == ["Allow once", "Deny"]
    assert sum(bool(m.old_buttons) for m in world.chat.messages) == 2
    assert not (world.workspace / "sneaky").exists()


async def test_session_covers_the_folder_in_this_conversation_until_new(world):
    world.configure(approvals={"destructive_slash_confirm": False})
    job, card = await world.ask()
    await world.chat.press(world.owner, card, "session")
    await world.chat.sees(world.owner, "exit 0")
    again = f"{job.command}/inner"
    await world.chat.say(world.owner, f"run: {again}")
    await until(lambda: job.runs == 2)
    await world.chat.say(world.owner, f"run: {again}", chat=world.chat.group)
    await world.card(world.chat.group, again)
    await world.chat.say(world.owner, "/new")
    await world.chat.sees(world.owner, "new conversation has begun")
    await world.chat.say(world.owner, f"run: {again}")
    await world.card(world.owner, again)
    assert job.runs == 2


async def test_always_saves_that_command_alone_and_can_be_revoked_in_chat(world):
    job, card = await world.ask()
    await world.chat.press(world.owner, card, "always")
    await world.chat.sees(world.owner, "exit 0")
    assert [each.literal for each in world.gateway.source.current.command_allowlist] == [
        job.command
    ]
    await world.chat.say(world.owner, f"run: {job.command}")
    await until(lambda: job.runs == 2)
    _, other = await world.ask()
    await world.chat.press(world.owner, other, "deny")

    await world.chat.say(world.owner, "/grants")
    listing = await world.chat.sees(world.owner, "last used")
    await world.chat.say(world.owner, f"/revoke {listing.text[:8]}")
    await world.chat.sees(world.owner, "Revoked")
    await world.chat.say(world.owner, f"run: {job.command}")
    await world.card(world.owner, job.command)
    assert job.runs == 2


async def test_yolo_is_an_owners_and_belongs_to_one_conversation(world):
    await world.chat.say(world.user, "/yolo")
    await world.chat.sees(world.user, "Only an owner")
    job = world.job()
    await world.chat.say(world.owner, "/yolo")
    await world.chat.say(world.owner, f"run: {job.command}")
    await until(lambda: job.runs)
    await world.chat.say(world.owner, "/status")
    await world.chat.sees(world.owner, "Approvals: ⚠ YOLO")
    await world.ask(chat=world.chat.group)
    await world.chat.say(world.owner, "/yolo")
    await world.ask()


async def test_a_long_reason_is_marked_as_cut_for_the_person_and_the_model(world):
    await world.ask()
    await world.chat.say(world.owner, "/deny " + "because " * 75)
    await world.chat.sees(world.owner, "[cut at 500 characters]")
    await until(lambda: "[cut at 500 characters]" in str(world.model.requests[-1]))


async def test_a_deny_rule_added_while_the_card_is_open_still_wins(world):
    job, card = await world.ask()
    world.configure(approvals={"deny": ["rm *"]})
    await world.chat.press(world.owner, card, "once")
    await world.chat.sees(world.owner, "CANCELLED")
    assert not job.runs and "Cancelled" in card.text


async def test_a_reminder_comes_before_expiry(world):
    _, card = await world.ask()
    ((due, deadline),) = world.query("SELECT due, deadline FROM requests")
    assert deadline - due == 60
    await world.gateway.store.write(world.gateway.broker.tick, due + 1)
    await world.chat.sees(world.owner, "expires in 59 s")
    assert card.buttons


async def test_a_clock_that_is_set_back_does_not_keep_a_card_open(world):
    _, card = await world.ask()
    await world.gateway.store.write(world.gateway.broker.tick, time.time() - 600)
    await until(lambda: "Expired" in card.text)


async def test_each_decision_is_in_the_audit_log(world):
    job, card = await world.ask()
    await world.chat.press(world.owner, card, "once")
    await world.chat.sees(world.owner, "exit 0")
    await world.chat.say(world.owner, "!echo fine")
    await until(lambda: len(world.audit()) == 6)
    assert [(row.outcome, row.subject) for row in world.audit()] == [
        ("asked", job.command),
        ("approved", job.command),
        ("claimed", job.command),
        ("exited", job.command),
        ("allowed", "echo fine"),
        ("exited", "echo fine"),
    ]


async def test_an_ok_typed_while_the_card_was_held_up_approves_nothing(world):
    job, card = await world.ask()
    await world.gateway.store.write(
        lambda db: db.execute("UPDATE requests SET created_at = created_at - 20")
    )
    await world.chat.say(world.owner, "ok", age=10)
    await world.chat.sees(world.owner, "not an answer")
    assert card.buttons and not job.runs


async def test_an_ok_to_the_model_does_not_approve_someone_elses_card(world):
    await world.chat.say(world.user, "host: echo hi")
    card = await world.card(world.owner)
    world.model.script("Shall I summarise the log?")
    await world.chat.say(world.owner, "look at the log")
    await world.chat.sees(world.owner, "Shall I")
    await world.chat.say(world.owner, "ok")
    await world.chat.sees(world.owner, "echo: ok")
    assert card.buttons
    await world.chat.say(world.owner, "ok", reply_to=card)
    await world.chat.sees(world.user, "exit 0")


async def test_an_always_that_cannot_be_saved_counts_once_and_says_so(world, monkeypatch):
    def refuse(*_):
        raise PermissionError("read-only")

    monkeypatch.setattr("core.config.editing.add_to_list", refuse)
    job, card = await world.ask()
    await world.chat.press(world.owner, card, "always")
    await until(lambda: job.runs and "could not be saved" in card.text)
    assert "Approved once" in card.text


async def test_an_ok_to_the_model_in_a_cards_thread_approves_nothing(slack):
    job, card = await slack.ask()
    for text in ("why that?", "ok"):
        await slack.chat.say(slack.owner, text, reply_to=card)
        await slack.chat.sees(slack.owner, f"echo: {text}")
    assert card.buttons and not job.runs
    await slack.chat.say(slack.owner, "!approve", reply_to=card)
    await until(lambda: job.runs)


async def test_a_threads_root_does_not_outrank_a_card_in_the_thread(slack):
    first, root = await slack.ask()
    second, _ = await slack.ask(reply_to=root)
    await slack.chat.say(slack.owner, "!approve", reply_to=root)
    await slack.chat.sees(slack.owner, "Several requests")
    assert (first.runs, second.runs) == (0, 0)


@pytest.mark.parametrize("text", ["yes", "/approve"])
async def test_a_reply_to_the_reminder_answers_its_card(world, text):
    job, _ = await world.ask()
    ((due,),) = world.query("SELECT due FROM requests")
    await world.gateway.store.write(world.gateway.broker.tick, due + 1)
    reminder = await world.chat.sees(world.owner, "expires in")
    await world.gateway.sender.flushed()
    await world.chat.say(world.owner, text, reply_to=reminder)
    await until(lambda: job.runs)


async def test_stop_reaches_the_senders_turns_in_every_thread_of_that_chat_alone(slack):
    chat, group = slack.chat, slack.chat.group
    threaded = [(await slack.ask(chat=group))[1] for _ in range(2)]
    _, theirs = await slack.ask(slack.user, chat=group)
    _, direct = await slack.ask()
    await chat.say(slack.owner, "/stop", chat=group)
    await until(lambda: all("Cancelled" in card.text for card in threaded))
    assert "queued" not in (await chat.sees(group, "Stopped.")).text
    assert theirs.buttons and direct.buttons
    await chat.say(slack.owner, "!stop", reply_to=direct)
    await until(lambda: "Cancelled" in direct.text)


async def test_a_command_with_a_mention_stays_in_the_channel(slack):
    chat, group = slack.chat, slack.chat.group
    job, _ = await slack.ask(chat=group)
    await chat.say(slack.owner, "!approve", chat=group, thread=chat.new_thread())
    await chat.sees(group, "Nothing here is waiting")
    await chat.say(slack.owner, "!approve", chat=group)
    await until(lambda: job.runs)


async def test_a_confirmation_whose_always_cannot_be_saved_counts_once(world):
    await world.chat.say(world.owner, "/new")
    card = await world.card(world.owner, "End this conversation")
    world.home.config.write_text("approvals: [\n")
    await world.chat.press(world.owner, card, "always")
    await world.chat.sees(world.owner, "new conversation has begun")
    await until(lambda: "could not be saved" in card.text)
