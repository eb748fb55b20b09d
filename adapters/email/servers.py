"""IMAP and SMTP, always over verified TLS. Their libraries block, so each call runs in a thread."""

import asyncio
import os
import smtplib
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from datetime import date
from typing import Any, NamedTuple, TypeVar

from imapclient import IMAPClient  # type: ignore[import-untyped]
from imapclient.exceptions import IMAPClientError, LoginError  # type: ignore[import-untyped]

from adapters.base import Fatal, Permanent, Unavailable
from adapters.email.screening import MAX_HEADER_BYTES
from core.config.platforms import EmailSettings

SOCKET_SECONDS = 30
_BAD_LOGIN = (
    "The {} server refused the login. Check EMAIL_ADDRESS and EMAIL_PASSWORD; "
    "many providers need an app password."
)
T = TypeVar("T")


class Summary(NamedTuple):
    headers: bytes
    size: int
    arrived_at: float  # By the server's clock. The Date header is only the sender's claim.


def _tls(settings: EmailSettings) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=os.path.expanduser(settings.ca_file) or None)
    except OSError as error:
        raise Fatal(f"EMAIL_CA_FILE cannot be used ({error.strerror}). Name a PEM file.") from None


@contextmanager
def _sorted_failures(protocol: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise Fatal(
            f"The {protocol} server's certificate was refused ({error.verify_message.rstrip('.')})"
            f". Check EMAIL_{protocol}_HOST, or name your own authority in EMAIL_CA_FILE."
        ) from None
    except UnicodeError:
        raise Fatal(f"The {protocol} host or login is not ASCII. Use one that is.") from None
    except (OSError, IMAPClientError) as error:
        raise Unavailable(f"{protocol}: {type(error).__name__}: {str(error)[:200]}") from None


class Mailbox:
    """One signed-in connection, with the folder selected. Nothing here marks a mail by itself."""

    def __init__(self, settings: EmailSettings) -> None:
        usual = "starttls" if settings.imap_port == 143 else "tls"
        at_once, tls = (settings.imap_security or usual) == "tls", _tls(settings)
        self._client = client = IMAPClient(
            settings.imap_host,
            settings.imap_port,
            ssl=at_once,
            ssl_context=tls,
            timeout=SOCKET_SECONDS,
        )
        client.normalise_times = False
        # IMAPClient turns on imaplib's trace, which takes the `repr` of each whole mail even if
        # nothing is logged. No other thread runs meanwhile, and there is no public switch.
        client._imap.debug = 0
        try:
            if not at_once:
                client.starttls(tls)
            self.validity = self._sign_in(settings)
        except BaseException:
            self.close()
            raise

    def _sign_in(self, settings: EmailSettings) -> int:
        try:
            self._client.login(settings.username or settings.address, settings.password)
        except LoginError as error:
            if "[UNAVAILABLE]" in str(error) or "socket error" in str(error):
                raise
            raise Fatal(_BAD_LOGIN.format("IMAP")) from None
        if not self._client.folder_exists(settings.folder):
            raise Fatal(f"The mailbox has no folder {settings.folder!r}. Correct EMAIL_FOLDER.")
        return int(self._client.select_folder(settings.folder)[b"UIDVALIDITY"])

    def start_for(self, since: float) -> int:
        """The UID just before the first unread mail that arrived since then."""
        last = max(self._client.search(["UID", "*"]), default=0)
        unread = self._client.search(["UNSEEN", "SINCE", date.fromtimestamp(since - 86400)])
        for at in range(0, len(unread), 500):
            times = self._client.fetch(sorted(unread)[at : at + 500], ["INTERNALDATE"])
            if recent := [u for u, t in times.items() if t[b"INTERNALDATE"].timestamp() >= since]:
                return int(min(*recent, last + 1)) - 1
        return int(last)

    def after(self, uid: int) -> list[int]:
        self._client.noop()
        # `n:*` always includes the last mail, however old.
        return sorted(each for each in self._client.search(["UID", f"{uid + 1}:*"]) if each > uid)

    def summary(self, uid: int) -> Summary | None:
        """None if the mail has been deleted."""
        items = [f"BODY.PEEK[HEADER]<0.{MAX_HEADER_BYTES + 1}>", "RFC822.SIZE", "INTERNALDATE"]
        found = self._fetch(uid, items)
        if not (headers := found.get(b"BODY[HEADER]<0>")):
            return None
        return Summary(headers, found[b"RFC822.SIZE"], found[b"INTERNALDATE"].timestamp())

    def whole(self, uid: int) -> bytes:
        return self._fetch(uid, ["BODY.PEEK[]"]).get(b"BODY[]") or b""

    def mark_read(self, uid: int) -> None:
        self._client.add_flags([uid], [b"\\Seen"], silent=True)

    def _fetch(self, uid: int, items: list[str]) -> dict[bytes, Any]:
        return dict(self._client.fetch([uid], items).get(uid, {}))

    async def wait(self, seconds: float) -> None:
        """Until the server has news, where it can push any (IDLE). No thread waits meanwhile."""
        if not await imap(self._client.has_capability, "IDLE"):
            return await asyncio.sleep(seconds)
        await imap(self._client.idle)
        loop, news, line = asyncio.get_running_loop(), asyncio.Event(), self._client.socket()
        loop.add_reader(line, news.set)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await news.wait()
        finally:
            loop.remove_reader(line)
        await imap(self._client.idle_done)
        return None

    def close(self) -> None:
        with suppress(OSError):  # This frees a thread that is still reading.
            self._client.socket().shutdown(socket.SHUT_RDWR)
        with suppress(OSError):
            self._client.shutdown()


async def imap(call: Callable[..., T], *arguments: object) -> T:
    with _sorted_failures("IMAP"):
        return await asyncio.to_thread(call, *arguments)


@asynccontextmanager
async def opened(settings: EmailSettings) -> AsyncIterator[Mailbox]:
    with closing(await imap(Mailbox, settings)) as mailbox:
        yield mailbox


@contextmanager
def _smtp(settings: EmailSettings) -> Iterator[smtplib.SMTP]:
    usual = "tls" if settings.smtp_port == 465 else "starttls"
    at_once, tls = (settings.smtp_security or usual) == "tls", _tls(settings)
    where = settings.smtp_host, settings.smtp_port, settings.address.rpartition("@")[2]
    with _sorted_failures("SMTP"):
        if at_once:
            server: smtplib.SMTP = smtplib.SMTP_SSL(*where, timeout=SOCKET_SECONDS, context=tls)
        else:
            server = smtplib.SMTP(*where, timeout=SOCKET_SECONDS)
        with closing(server):
            try:
                if not at_once:
                    server.starttls(context=tls)
                server.login(settings.username or settings.address, settings.password)
            except smtplib.SMTPNotSupportedError:
                raise Fatal(
                    "The SMTP server does not offer both TLS and a login. Check EMAIL_SMTP_PORT."
                ) from None
            except smtplib.SMTPAuthenticationError as error:
                raise (
                    Fatal(_BAD_LOGIN.format("SMTP")) if error.smtp_code >= 500 else error
                ) from None
            yield server
            with suppress(OSError):  # The mail is accepted, so this must not cause a retry.
                server.quit()


def check_imap(settings: EmailSettings) -> None:
    with _sorted_failures("IMAP"):
        Mailbox(settings).close()


def check_smtp(settings: EmailSettings) -> None:
    with _smtp(settings) as server:
        server.noop()


def submit(settings: EmailSettings, recipient: str, mail: bytes) -> None:
    words: bytes | str
    with _smtp(settings) as server:
        try:
            server.sendmail(settings.address, [recipient], mail)
            return
        except smtplib.SMTPRecipientsRefused as error:
            code, words = error.recipients[recipient]
        except smtplib.SMTPResponseException as error:
            code, words = error.smtp_code, error.smtp_error
        failure = Permanent if code >= 500 else Unavailable
        raise failure(f"the SMTP server said {code} {os.fsdecode(words[:200])!a}")
