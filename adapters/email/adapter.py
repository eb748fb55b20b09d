"""The email adapter."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import islice

import msgspec
import structlog

from adapters.base import (
    Adapter,
    Fatal,
    Limits,
    Permanent,
    RetryAfter,
    SendError,
    Sink,
    Unavailable,
)
from adapters.diagnosis import failure
from adapters.email import body, screening, servers, threads
from adapters.email.screening import PLATFORM, Automatic, Headers, Ignored
from adapters.email.servers import Mailbox, Summary, imap
from adapters.email.threads import Thread
from core.checks import Check
from core.config.platforms import EmailSettings
from core.errors import StoreError
from core.events import Attachment, AttachmentKind, Message, Quote
from core.pacing import RateWindow
from core.people import Chat, Person
from core.replies import Block, Reply
from core.visible import cut
from pairing import ids

log = structlog.get_logger()
MAX_MAIL_BYTES = 40 << 20
MAX_FILE_BYTES = 18_000_000  # Encoded, this is the 25 MB that most providers take.
MAX_QUOTED_CHARS = 50_000
MAX_ENCLOSED = 10  # Attached mails whose text is read. All are saved.
SENT_PER_TAKEN = 3  # An hour's mail to one address is at most this times `mails_per_hour`.
#: On the first start, older mail is history.
FIRST_START_SECONDS = 600
THREAD_KEPT_SECONDS = 90 * 86400
_HEARTBEAT_SECONDS = 60
_HOUR = 3600
_SENT = "/sent"  # Beside a thread's key: the bot's last mail in it.
_REQUIRED = ("address", "password", "imap_host", "smtp_host", "authserv_id")
_FORWARD = re.compile(r"(?i)(?:fwd?|wg|tr|rv|enc)\s?:")


class EmailAdapter(Adapter):
    name = PLATFORM
    limits = Limits(body.MAX_TEXT_CHARS, MAX_FILE_BYTES, answers_approvals=False, notices=False)

    def __init__(self, settings: EmailSettings) -> None:
        self._settings = settings
        self._address = ids.normalize(PLATFORM, settings.address)
        self._sink: Sink | None = None
        self._taken = defaultdict[str, RateWindow](lambda: RateWindow(_HOUR))
        self._sent = defaultdict[str, RateWindow](lambda: RateWindow(_HOUR))

    async def run(self, sink: Sink) -> None:
        self._check_settings()
        self._sink, settings = sink, self._settings
        await _forget_old_threads(sink)
        place = f"cursor/{threads.digest(settings.imap_host, self._address, settings.folder)}"
        async with servers.opened(settings) as mailbox:
            unseen = f"0 0 {time.time() - FIRST_START_SECONDS}"
            validity, last, since = (await sink.recall(place)).get(place, unseen).split()
            uid = int(last)
            if int(validity) != mailbox.validity:  # The server has renumbered the folder.
                uid = await imap(mailbox.start_for, float(since))
                await sink.remember(place, f"{mailbox.validity} {uid} {since}")
            while True:
                waiting = await imap(mailbox.after, uid)
                sink.alive()
                for uid in waiting:
                    if summary := await imap(mailbox.summary, uid):
                        await self._take(sink, mailbox, uid, summary)
                        await sink.remember(place, f"{mailbox.validity} {uid} {summary.arrived_at}")
                    sink.alive()
                if not waiting:
                    await mailbox.wait(min(settings.poll_interval, _HEARTBEAT_SECONDS))

    def _check_settings(self) -> None:
        if missing := [key for key in _REQUIRED if not getattr(self._settings, key)]:
            names = ", ".join(f"EMAIL_{key.upper()}" for key in missing)
            raise Fatal(f"Email is not fully set up. Set {names} (see docs/email.md).")
        if not screening.is_plain_address(self._settings.address):
            raise Fatal("EMAIL_ADDRESS is not a bare address. Write it as bot@example.org.")

    def _wait_to_take(self, address: str, now: float) -> float:
        window = self._taken.get(address)  # A stranger's address must not take up memory.
        return window.wait(self._settings.mails_per_hour, now) if window else 0

    async def _take(self, sink: Sink, mailbox: Mailbox, uid: int, summary: Summary) -> None:
        try:
            headers, sender, doubt = await asyncio.to_thread(self._screen, summary)
        except Automatic as why:
            return _ignore(sink, uid, [], str(why))
        except Ignored as why:
            return _ignore(sink, uid, screening.mentioned_senders(summary.headers), str(why))
        admitted, now = sink.admits(sender), summary.arrived_at
        if not doubt and self._wait_to_take(sender.id, now):
            # Dropping one, not delaying it, is what ends a loop with an unmarked auto-responder.
            doubt = "it is over EMAIL_MAILS_PER_HOUR"
        if doubt:
            return _ignore(sink, uid, [sender], doubt)
        place = f"{mailbox.validity}:{uid}"
        key = threads.digest(sender.id, headers.first("Message-ID") or place)
        name, thread = threads.locate(headers, key, now)
        chat = Chat(PLATFORM, sender.id, name)
        message = Message(key=key, chat=chat, sender=sender, sent_at=now, text="")
        if not admitted:  # The gateway decides about pairing, and needs no body for that.
            return await sink.receive([message])
        known = await self._thread(chat)
        await sink.remember(_thread_key(chat), msgspec.json.encode(thread).decode())
        # The conversation ends with the bot's last mail, so only an older one needs quoting.
        sent = await self._thread(chat, _SENT)
        is_latest = bool(known) and not (sent and threads.answers_older(thread, sent))
        try:
            if summary.size > MAX_MAIL_BYTES:
                raise body.Unreadable(f"it is over {MAX_MAIL_BYTES >> 20} MB")
            raw = await imap(mailbox.whole, uid)
            message = await asyncio.to_thread(self._fill, message, raw, place, thread, is_latest)
        except body.Unreadable as error:
            text = f"[This mail could not be read, since {error}. Tell its sender so.]"
            message = msgspec.structs.replace(message, text=text)
        await sink.receive([message])
        self._taken[sender.id].note(now)
        return await imap(mailbox.mark_read, uid)

    def _screen(self, summary: Summary) -> tuple[Headers, Person, str]:
        """The claimed sender, and why not to believe it. Raises `Ignored` if there is none."""
        try:
            headers = Headers(summary.headers)
            sender = screening.claimed_sender(headers)
            screening.check_not_automatic(headers, sender, self._address)
            try:
                screening.check_authentic(headers, sender, self._settings.authserv_id)
                screening.check_addressed(headers, self._address)
            except Ignored as doubt:
                return headers, sender, str(doubt)
            return headers, sender, ""
        except Ignored:
            raise
        except Exception as error:  # The parsers raise anything. One mail must not stop the rest.
            raise Ignored("its headers cannot be parsed") from error

    def _fill(self, bare: Message, raw: bytes, place: str, thread: Thread, latest: bool) -> Message:
        text, files = body.read(raw)
        subject, forwarded = thread.subject, _FORWARD.match(thread.subject)
        own, quoted = body.separate(text, self._address, drop_ours=latest and not forwarded)
        if forwarded:
            quoted = f"Subject: {subject}\n{quoted}"
        elif subject and len(thread.references) <= 1:  # It begins a thread.
            is_command = own.startswith(("/", "!"))
            own = own if is_command else f"Subject: {subject}\n\n{own}" if own else subject
        if len(quoted) > MAX_QUOTED_CHARS:
            quoted = f"{quoted[:MAX_QUOTED_CHARS]}\n[The rest is cut off.]"
        attachments = tuple(
            Attachment(
                f"{place}:{index}",
                file.name,
                _kind(file.media_type),
                file.media_type,
                len(file.content),
            )
            for index, file in enumerate(files)
        )
        enclosed = (file.content for file in files if file.media_type == "message/rfc822")
        quotes = tuple(map(_enclosed, islice(enclosed, MAX_ENCLOSED)))
        return msgspec.structs.replace(
            bare, text=own, quoted=quoted, quotes=quotes, attachments=attachments
        )

    def split(self, reply: Reply) -> list[Reply]:
        return [Reply(reply.blocks, file=reply.file)]

    async def send(self, chat: Chat, part: Reply, key: str) -> str:
        self._check_settings()
        recipient, now = ids.normalize(PLATFORM, chat.id), time.time()
        if not screening.is_plain_address(recipient):
            raise Permanent("that is not one plain address, such as me@example.org")
        if part.file and len(part.file.content) > MAX_FILE_BYTES:
            raise Permanent(f"the file is larger than {MAX_FILE_BYTES} bytes")
        try:
            thread = await self._thread(chat) if chat.thread else None
            if thread and self._sink:
                sent = Thread("", [threads.digest(recipient, key)], now)
                await self._sink.remember(
                    _thread_key(chat) + _SENT, msgspec.json.encode(sent).decode()
                )
        except StoreError as error:
            raise Unavailable(str(error)) from None
        if seconds := self._sent[recipient].wait(
            self._settings.mails_per_hour * SENT_PER_TAKEN, now
        ):
            raise RetryAfter(seconds)
        if seconds := self._wait_to_take(recipient, now):
            full = f"That was this hour's last mail. I take more in {seconds // 60 + 1:.0f} min."
            part = Reply((*part.blocks, Block("plain", full)), file=part.file)
        address = self._settings.address
        mail = await asyncio.to_thread(
            threads.compose, address, recipient, chat.thread, thread, part, key
        )
        await asyncio.to_thread(servers.submit, self._settings, recipient, mail)
        self._sent[recipient].note(now)
        return key

    async def _thread(self, chat: Chat, suffix: str = "") -> Thread | None:
        if self._sink is None:
            raise Unavailable("email has not started yet")
        key = _thread_key(chat) + suffix
        stored = (await self._sink.recall(key)).get(key)
        return msgspec.json.decode(stored, type=Thread) if stored else None

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        validity, uid, index = map(int, attachment.ref.split(":"))
        async with servers.opened(self._settings) as mailbox:
            raw = await imap(mailbox.whole, uid) if mailbox.validity == validity else b""
        if not raw:
            raise Permanent("its mail is no longer in the folder")
        content = (await asyncio.to_thread(body.read, raw))[1][index].content
        if len(content) > limit:
            raise Permanent(f"the file is larger than {limit} bytes")
        return content

    async def diagnose(self) -> list[Check]:
        settings = self._settings
        checks = [await _check("email settings", "complete", self._check_settings)]
        if checks[0].state == "ok":
            good = "signed in over verified TLS"
            checks.append(await _check("email imap", good, lambda: servers.check_imap(settings)))
            checks.append(await _check("email smtp", good, lambda: servers.check_smtp(settings)))
        return checks


def _kind(media_type: str) -> AttachmentKind:
    if media_type in ("text/calendar", "text/vcard", "text/x-vcard"):  # Mail programs open these.
        return "snippet"
    return "image" if media_type.startswith("image/") else "document"


def _enclosed(raw: bytes) -> Quote:
    """A mail that was forwarded as an attachment."""
    try:
        author, text = body.read_enclosed(raw)
    except body.Unreadable as error:
        return Quote("forward", text=f"(It could not be read, since {error}.)")
    return Quote("forward", author, cut(text, MAX_QUOTED_CHARS))


def _ignore(sink: Sink, uid: int, claimed: list[Person], why: str) -> None:
    log.info("mail ignored", uid=uid, claimed_sender=" ".join(p.id for p in claimed), reason=why)
    if sender := next(filter(sink.admits, claimed), None):
        sink.warn(f"a mail from {sender.id} was left unread: {why}")


async def _check(name: str, good: str, attempt: Callable[[], None]) -> Check:
    try:
        await asyncio.to_thread(attempt)
    except SendError as error:
        return failure(name, error)
    return Check(name, "ok", good)


def _thread_key(chat: Chat) -> str:
    return f"thread/{chat.id}/{chat.thread}"


async def _forget_old_threads(sink: Sink) -> None:
    oldest = time.time() - THREAD_KEPT_SECONDS
    for key, stored in (await sink.recall("thread/")).items():
        if msgspec.json.decode(stored, type=Thread).heard_at < oldest:
            await sink.remember(key, None)
