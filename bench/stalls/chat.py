"""What people send, what the model answers, and the history that comes of both."""

import random
from email.message import EmailMessage

from adapters.email.adapter import MAX_ENCLOSED, MAX_MAIL_BYTES
from agent import compaction
from agent.files import pdf
from agent.images import MAX_IMAGE_BYTES
from agent.models.answer import MAX_ANSWER
from agent.models.dialect import MAX_CALLS
from bench.stalls import shapes
from bench.stalls.rig import case, running, until
from gateway.chat.attachments import MAX_ATTACHMENTS
from gateway.chat.reading import MAX_QUOTED
from gateway.chat.router import MAX_MESSAGE
from gateway.chat.waiting import MAX_QUEUED
from tests import pdfs
from tests.standins.email import letter
from tests.standins.model import Step, chunk

PLATFORMS = ("telegram", "discord", "slack", "whatsapp")
ATTACHMENT_BYTES = 20 * 2**20
APIS = ("chat_completions", "anthropic_messages", "codex_responses")


def picture(size):
    return b"\x89PNG\r\n\x1a\n" + random.Random(size).randbytes(size - 8)


@case
async def messages(results):
    async with running(results, *PLATFORMS) as rig:
        for name, chat in rig.world.chats.items():
            for shape in (*shapes.PLAIN[1:], "tags"):
                async with rig.measuring(f"{name}, {shape}"):
                    await rig.turn(shapes.text(shape, MAX_MESSAGE), on=chat)
        chat, model = rig.world.chat, rig.world.model
        async with rig.measuring("a quotation"):
            quoted = chat.envelope(rig.world.other) | {"text": shapes.text("tags", MAX_QUOTED)}
            await rig.turn("and this?", reply_to_message=quoted)
            rig.check("&amp;")
        async with rig.measuring("a full queue that steers"):
            person = rig.person()
            model.hold()
            await chat.say(person, "hello")
            await until(lambda: model.held)
            for _ in range(MAX_QUEUED - 1):
                await chat.say(person, shapes.text("secrets", 3000))
            await until(lambda: not chat.pending)
            model.release()
            await rig.world.idle()


@case
async def attachments(results):
    files = {
        **{
            shape: ("message.txt", "text/plain", shapes.encoded(shape, ATTACHMENT_BYTES))
            for shape in ("short lines", "Chinese and emoji", "secrets")
        },
        "Windows-1252": ("message.txt", "text/plain", b"caf\xe9 " * (ATTACHMENT_BYTES // 5)),
        "an image": ("a.png", "image/png", picture(MAX_IMAGE_BYTES)),
        "too large an image": ("a.png", "image/png", picture(ATTACHMENT_BYTES)),
        "a PDF": (
            "a.pdf",
            "application/pdf",
            pdfs.document(
                *[shapes.text("secrets", pdf.MAX_CHARACTERS // pdf.MAX_PAGES)] * pdf.MAX_PAGES
            ),
        ),
        "a voice note": ("a.ogg", "audio/ogg", bytes(ATTACHMENT_BYTES)),
    }
    async with running(results, "telegram", "discord") as rig:
        rig.world.configure(auxiliary={"transcription": rig.world.model.settings()})
        for name, file in files.items():
            async with rig.measuring(name):
                await rig.turn("see", file=file)
        discord = rig.world.chats["discord"]
        for name in ("secrets", "an image"):
            file, media_type, discord.files["many"] = files[name]
            one = {"filename": file, "content_type": media_type, "size": len(files[name][2])}
            many = [one | {"url": f"{discord.url}/attachments/many?ex=1&hm=2"}] * MAX_ATTACHMENTS
            async with rig.measuring(f"{MAX_ATTACHMENTS} of {name}"):
                await rig.turn("see", on=discord, attachments=many)


async def long_reply(rig, chat, step):
    """The first few messages of it. The rest would be cut in the same way, for minutes."""
    person = rig.person(chat)
    rig.script(step)
    await chat.say(person, "go")
    await until(lambda: chat.history(person), lambda: rig.trouble(chat, person))
    await rig.settled("SELECT 1 FROM inbox WHERE event NOT NULL")
    await until(lambda: len(chat.history(person)) > 3, lambda: rig.trouble(chat, person))
    await chat.say(person, "/stop")
    await rig.world.idle()


@case
async def replies(results):
    async with running(results, *PLATFORMS) as rig:
        for name, chat in rig.world.chats.items():
            more = ("Chinese and emoji", "secrets") if name == "telegram" else ()
            for shape in (*shapes.MARKUP, *more):
                async with rig.measuring(f"{name}, {shape}"):
                    await long_reply(rig, chat, "So " + shapes.text(shape, MAX_ANSWER - 3))


@case
async def streams(results):
    async with running(results) as rig:
        ending = [chunk(content="Finished"), chunk("stop")]
        for name, events in {
            "a token an event": [chunk(reasoning_content="word " * 4)] * (MAX_ANSWER // 20 - 1),
            "empty events": [b"data:{}\n\n"] * 100_000,
            "blank lines": [b":\n" * 500_000],
        }.items():
            async with rig.measuring(name):
                await rig.turn("go", Step(raw=[chunk(role="assistant"), *events, *ending]))
        for api in APIS:
            rig.world.configure(model={"api_mode": api})
            async with rig.measuring(f"{api}, first use"):
                await rig.turn("go")
            async with rig.measuring(f"{api}, reasoning"):
                thought = shapes.text("Chinese and emoji", MAX_ANSWER // 2)
                await rig.turn(
                    "go", Step(calls=[("process", {"action": "list"})], thinking=thought)
                )
            for name, value in shapes.documents(MAX_ANSWER):
                async with rig.measuring(f"{api}, arguments of {name}"):
                    await rig.turn("go", Step(calls=[("process", f'{{"text": {value}}}')]))
        async with rig.measuring(f"{MAX_CALLS} calls"):
            calls = [("process", {"action": "read", "id": n}) for n in range(MAX_CALLS)]
            await rig.turn("go", Step(calls=calls))


@case
async def histories(results):
    async with running(results) as rig:
        person = rig.person()
        async with rig.measuring("entries, until they are summarised"):
            text = shapes.text("Chinese and emoji", 3000)
            for _ in range(compaction.MAX_ENTRIES // 2 + 1):
                await rig.turn(text, person=person)
        async with rig.measuring("long messages, until they are summarised"):
            for number in range(10):
                shape = ("Chinese and emoji", "secrets", "tags")[number % 3]
                await rig.turn(shapes.text(shape, MAX_MESSAGE), person=person)
                await rig.turn(shapes.text("Chinese and emoji", MAX_MESSAGE), person=person)
        for query in ("北京", "token abc123 key x1 Bearer sk Ab1 think", "学" * 200):
            async with rig.measuring(f"a search for {query[:12]}"):
                step = Step(calls=[("session_search", {"query": query})])
                await rig.turn("go", step, person=person)
        for command in ("/context", "/status", "/usage", "/sessions", "/compress", "/retry"):
            async with rig.measuring(command):
                seen = len(rig.world.chat.messages)
                await rig.world.chat.say(person, command)
                await until(lambda seen=seen: rig.world.chat.messages[seen:])
                await rig.world.idle()
        person = rig.person()
        async with rig.measuring("images, until they are summarised"):
            for number in range(compaction.MAX_IMAGES + 1):
                content = picture(compaction.MAX_IMAGE_BYTES // compaction.MAX_IMAGES - number)
                await rig.turn("see", person=person, file=("a.png", "image/png", content))


def mails(sender):
    room = MAX_MAIL_BYTES * 7 // 10  # Base64 takes the rest.
    mail = letter(sender, "see")
    for name in "ab":
        mail.add_attachment(bytes(room // 2), "application", "zip", filename=f"{name}.zip")
    yield "attachments", bytes(mail)
    for name, kind, unit in (
        ("short lines", "plain", b"a\r\n"),
        ("quoted lines", "plain", b"On Monday, Ana wrote:\r\n> a\r\nb\r\n"),
        ("HTML", "html", b"<div><b>a</b> &amp;</div>\r\n"),
    ):
        head = bytes(letter(sender, "see")).replace(b"text/plain", f"text/{kind}".encode())
        yield name, head + shapes.repeated(unit, MAX_MAIL_BYTES - 10_000)
    mail = letter(sender, "see")
    for _ in range(MAX_ENCLOSED):
        inner = EmailMessage()
        inner.set_content(shapes.text("prose", 1_000_000))
        mail.add_attachment(inner)
    yield "attached mails", bytes(mail)


@case
async def email(results):
    async with running(results, "telegram", "email") as rig:
        provider = rig.world.chats["email"]
        for name, mail in mails(rig.person(provider)):
            async with rig.measuring(name):
                seen = len(provider.sent)
                await provider.deliver(mail)
                await until(lambda seen=seen: provider.sent[seen:], lambda: rig.world.output)
        async with rig.measuring("a long reply"):
            rig.script(shapes.text("links", MAX_ANSWER))
            await provider.say(person := rig.person(provider), "go")
            await until(lambda: provider.to(person), lambda: rig.world.output)
            await rig.world.idle()
