"""Email through the whole gateway, against Dovecot and aiosmtpd with TLS verified."""

import pytest

from adapters.base import Fatal, Permanent, RetryAfter, Unavailable
from core.replies import File, Reply
from tests.adapters.wire import wired
from tests.harness import make_world
from tests.standins.email import AUTHSERV, BOT, PASSWORD, letter
from tests.standins.model import Step, turns
from tests.support import until

pytestmark = pytest.mark.slow
FAILED = f"{AUTHSERV}; dmarc=fail header.from=people.example"


@pytest.fixture
async def world(home):
    async with make_world(home, "email", "telegram") as world:
        yield world


@pytest.fixture
async def wire():
    async with wired("email") as wire:
        yield wire


def text_of(mail):
    return mail.get_body().get_content().strip()


async def test_a_mailed_command_survives_a_kill_and_is_approved_only_in_chat(world):
    mail, chat, job = world.chat, world.chats["telegram"], world.job()
    world.configure(approvals={"facts_seconds": 30})
    await world.spawn()
    world.model.hold()
    await mail.say(world.owner, "run: touch forged", Authentication_Results=FAILED)
    request = await mail.say(world.owner, f"run: {job.command}")
    await until(lambda: world.model.held, lambda: world.output)
    await world.kill()
    world.model.release()
    await world.spawn()

    card = await world.card(chat.user(1), job.command, on=chat)
    notice = await mail.sees(world.owner, "Waiting for")
    short_id = card.text.partition("type /approve ")[2].split()[0]
    await mail.say(world.owner, "yes", answers=notice)
    await mail.say(world.owner, f"/approve {short_id}", answers=notice)
    await mail.sees(world.owner, "/approve cannot be used by email")
    assert job.runs == 0 and "Deletes: 1 empty folder" in text_of(notice)

    await chat.press(chat.user(1), card, "once")
    answer = await mail.sees(world.owner, "exit 0")
    await mail.sees(world.owner, "echo: yes")
    await world.idle()
    assert job.runs == 1 and "forged" not in str(world.model.requests)
    assert notice["In-Reply-To"] == request["Message-ID"]
    assert notice["Message-ID"] in answer["References"]
    assert len(mail.sent) == 4  # No notice of queueing or of the approval.
    assert await mail.unread() == 1 and PASSWORD not in world.output


async def test_with_no_chat_a_dangerous_command_is_denied_and_no_mail_loosens_that(home):
    async with make_world(home, "email") as world:
        await world.start()
        mail, job = world.chat, world.job()
        first = await mail.say(world.owner, "/whoami")
        await mail.sees(world.owner, "owner")
        for command in ("/yolo", "!yolo", "/new", "/undo", "/model other"):
            await mail.say(world.owner, command, answers=first)
        await mail.say(world.owner, f"run: {job.command}", answers=first)
        await mail.sees(world.owner, "Nobody could be asked")
        await mail.deliver(letter(world.owner, "run: touch late"), age=7200)
        await mail.sees(world.owner, "cannot be confirmed by email")
        await world.idle()
        assert sum("cannot be used by email" in text_of(each) for each in mail.sent) == 5
        assert job.runs == 0 and not world.gateway.gate.yolo
        assert not (world.workspace / "late").exists()


async def test_a_thread_is_one_conversation_and_one_mail_a_turn_across_a_restart(world):
    mail = world.chat
    await world.start()
    world.model.script(Step("Let me look.", calls=[("terminal", {"command": "true"})]), "All fine.")
    first = letter(world.owner, "see file", Subject="Grüße", Reply_To="x@evil.example")
    first.add_attachment(b"\0\xff", maintype="application", subtype="zip", filename="../a b.zip")
    await mail.deliver(first)
    answer = await mail.sees(world.owner, "All fine.")
    assert mail.sent == [answer] and "Let me look." in text_of(answer)
    assert (answer["Subject"], answer["Auto-Submitted"]) == ("Re: Grüße", "auto-replied")
    assert answer["In-Reply-To"] == first["Message-ID"]
    assert [path.read_bytes() for path in (world.workspace / "received").iterdir()] == [b"\0\xff"]

    await world.idle()
    await world.stop()
    text = f"and now?\n\nOn Monday, <{BOT}> wrote:\n> All fine."
    second = await mail.say(world.owner, text, answers=answer)
    await mail.deliver(second)
    await world.start()
    later = await mail.sees(world.owner, "echo: ")
    assert (text_of(later), later["In-Reply-To"]) == ("echo: and now?", second["Message-ID"])
    assert "see file" in str(world.model.requests[-1])

    await mail.say(world.owner, "", Subject="only a subject")
    await mail.sees(world.owner, "echo: only a subject")
    assert "see file" not in str(world.model.requests[-1]) and len(mail.sent) == 3


async def test_strangers_history_and_automatic_mail_get_nothing_and_stay_unread(world):
    mail = world.chat
    await mail.deliver(letter(world.owner, "long ago"), age=1800)
    await mail.deliver(*(letter(f"s{n}@people.example", "hello") for n in range(20)))
    await mail.deliver(
        letter(world.owner, "away", Auto_Submitted="auto-replied"), letter(BOT, "me")
    )
    await mail.deliver(b"From: <\r\nSubject: =?x?b?=?=\r\n\r\n\xff", b"no headers at all\r\n")
    await mail.say(world.owner.upper(), "for you")
    await world.start()
    await mail.sees(world.owner, "echo: for you")
    await world.idle()
    assert (len(mail.sent), len(world.model.requests), await mail.unread()) == (1, 1, 25)
    assert not world.chats["telegram"].messages


async def test_pairing_when_switched_on_answers_only_fresh_authentic_mail(world):
    world.configure(platforms={"email": {"unauthorized_dm_behavior": "pair"}})
    mail, chat = world.chat, world.chats["telegram"]
    await world.start()
    await mail.deliver(letter("old@people.example", "hello"), age=400)
    await mail.say("forged@people.example", "hello", Authentication_Results=FAILED)
    await mail.say(world.stranger, "hello")
    await mail.sees(world.stranger, "pairing code is")
    notice = await world.card(chat.user(1), world.stranger, on=chat, label="approve")
    await mail.say(world.owner, "approve", answers=await mail.sees(world.owner, "asks to use"))
    await mail.sees(world.owner, "echo: approve")
    assert len(mail.to(world.stranger)) == 1
    await chat.press(chat.user(1), notice, "approve")
    await mail.sees(world.stranger, "You are paired")
    assert {each.recipients[0] for each in mail.sent} == {world.owner, world.stranger}


async def test_a_responder_that_does_not_mark_its_mail_is_cut_off(world):
    world.configure(platforms={"email": {"mails_per_hour": 2}})
    await world.start()
    mail, runner = world.chat, world.gateway.platforms.runners["email"]
    await mail.say(world.owner, "away 0")
    for n in (1, 2):
        answer = await mail.sees(world.owner, f"echo: away {n - 1}")
        await mail.say(world.owner, f"away {n}", answers=answer)
    await until(lambda: "MAILS_PER_HOUR" in runner.status.problem)
    assert len(mail.sent) == 2 and "this hour's last mail" in text_of(mail.sent[1])


async def test_a_mail_that_was_not_committed_comes_again_also_after_renumbering(wire):
    await wire.start()
    wire.sink.failures = 1
    await wire.server.say(wire.user, "precious")
    with pytest.raises(OSError, match="disk"):
        await wire.running
    assert await wire.server.unread() == 1
    for key, cursor in wire.sink.memory.items():
        if key.startswith("cursor/"):
            wire.sink.memory[key] = f"1 999 {cursor.split()[2]}"
    await wire.start()
    await wire.heard("precious")


async def test_a_server_restart_is_an_outage_and_loses_nothing(wire):
    await wire.start()
    await wire.server.stop_dovecot()
    with pytest.raises(Unavailable):
        await wire.running
    await wire.server.start_dovecot()
    await wire.server.say(wire.user, "meanwhile")
    await wire.start()
    await wire.heard("meanwhile")


async def test_mail_is_pushed_between_polls_over_either_kind_of_tls(wire):
    ports = {"imap_port": wire.server.imap_ports["starttls"], "imap_security": "starttls"}
    ports |= {"smtp_port": wire.server.smtp_ports["tls"], "smtp_security": "tls"}
    await wire.replace(poll_interval=3600, **ports)
    await wire.start()
    await wire.server.say(wire.user, "now")
    await wire.server.say(wire.user, "in case the first came just before IDLE began")
    message = await wire.heard("now")
    await wire.adapter.send(message.chat, Reply(file=File("a.pdf", b"%PDF")), "key")
    assert next(wire.server.sent[0].iter_attachments()).get_content() == b"%PDF"


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"ca_file": ""}, "certificate was refused"),
        ({"imap_host": "localhost", "smtp_host": "localhost"}, "certificate was refused"),
        ({"ca_file": "/nonexistent.pem"}, "EMAIL_CA_FILE"),
        ({"password": "wrong"}, "EMAIL_PASSWORD"),
        ({"authserv_id": ""}, "EMAIL_AUTHSERV_ID"),
    ],
)
async def test_a_bad_certificate_or_setting_stops_both_directions_and_is_named(wire, settings, fix):
    assert {check.state for check in await wire.adapter.diagnose()} == {"ok"}
    await wire.replace(**settings)
    for attempt in (wire.start, lambda: wire.adapter.send(wire.dm, Reply.plain("hi"), "key")):
        with pytest.raises(Fatal, match=fix):
            await attempt()
    last = (await wire.adapter.diagnose())[-1]
    assert last.state == "failure" and fix in last.detail + last.fix and not wire.server.sent


async def test_smtp_failures_are_sorted_and_no_password_goes_in_the_clear(wire):
    def send():
        return wire.adapter.send(wire.dm, Reply.plain("hi"), "key")

    await wire.replace(mails_per_hour=1)
    for wire.server.refusal, failure in (("451 later", Unavailable), ("550 no", Permanent)):
        with pytest.raises(failure):
            await send()
    wire.server.refusal = None
    for _ in range(3):
        await send()
    assert len({mail["Message-ID"] for mail in wire.server.sent}) == 1
    with pytest.raises(RetryAfter):
        await send()
    await wire.replace(smtp_port=wire.server.smtp_ports["none"])
    with pytest.raises(Fatal, match="TLS"):
        await send()


async def test_a_reply_keeps_what_it_quotes_from_others(world):
    mail = world.chat
    await world.start()
    world.model.script("All fine.")
    await mail.say(world.owner, "hello")
    text = f"why?\n\n>>> import foo\n\nOn Monday, <{BOT}> wrote:\n> All fine."
    await mail.say(world.owner, text, answers=await mail.sees(world.owner, "All fine."))
    await until(lambda: len(world.model.requests) == 2)
    heard = str(world.model.requests[1]["messages"][-1])
    assert ">>> import foo" in heard and "<untrusted>" in heard and "All fine" not in heard


async def test_a_malformed_from_that_names_an_admitted_sender_raises_a_warning(world):
    await world.start()
    runner = world.gateway.platforms.runners["email"]
    await world.chat.deliver(f"From: Doe, J <{world.owner}>\r\nTo: {BOT}\r\n\r\nhi\r\n".encode())
    await until(lambda: f"{world.owner} was left unread: its From" in runner.status.problem)
    assert not world.model.requests


async def test_only_an_older_mail_of_the_bots_is_quoted_back_to_it(world):
    mail = world.chat
    await world.start()
    world.model.script("Herons wade.", "Gulls soar.", "Third.", "Fourth.")
    await mail.say(world.owner, "one")
    older = await mail.sees(world.owner, "Herons")
    await mail.say(world.owner, "two", answers=older)
    latest = await mail.sees(world.owner, "Gulls")
    for answered, reply in ((latest, "Third."), (older, "Fourth.")):
        text = f"why?\n\nOn Monday, {BOT} wrote:\n> {text_of(answered)}"
        await mail.say(world.owner, text, answers=answered)
        await mail.sees(world.owner, reply)
        asked = turns(world.model.requests[-1])[-1][1]
        assert (f"> {text_of(answered)}" in asked) == (answered is older)


async def test_an_attached_mail_and_an_invitation_are_read_as_data(world):
    await world.start()
    mail = letter(world.owner, "sum up")
    mail.add_attachment(letter("ada@elsewhere.example", "The pier is closed.\n" * 3000))
    mail.add_attachment("SUMMARY:Lunch", subtype="calendar", filename="invite.ics")
    await world.chat.deliver(mail)
    await world.chat.sees(world.owner, "sum up")
    _, enclosed, invitation = turns(world.model.requests[-1])[-1][1].split("<untrusted>")
    assert "ada@elsewhere.example" in enclosed and "The pier is closed." in enclosed
    assert "[cut at 50,000 characters]" in enclosed and "SUMMARY:Lunch" in invitation
