"""Whose mail this is, and whether a person meant it for the bot. Only headers are read here."""

import re
from email import policy
from email.errors import MultipartInvariantViolationDefect
from email.message import EmailMessage
from email.parser import HeaderParser
from email.utils import getaddresses

import authres  # type: ignore[import-untyped]

from core.people import Person
from pairing import ids

PLATFORM = "email"
MAX_HEADER_BYTES = 128 * 1024
MAX_FIELD_CHARS = 4096  # The parsers of addresses and results are quadratic.
_MENTION_CHARS = 1000

_ADDRESS = re.compile(r"[\w.!#$%&'+/=?^`{|}~-]+@[\w.-]+", re.ASCII)
_MACHINE_HEADERS = ("List-Id", "List-Unsubscribe", "X-Autoreply", "X-Autorespond", "X-Loop")
_MACHINE_SENDER = re.compile(r"(?:mailer-daemon|postmaster|(?:do[-_.]?not|no)[-_.]?reply)[@+-]")


class Ignored(Exception):
    """Why a mail is left alone."""


class Automatic(Ignored):
    """No person waits for an answer to it."""


class Headers:
    def __init__(self, raw: bytes) -> None:
        if len(raw) > MAX_HEADER_BYTES:
            raise Ignored(f"its headers are over {MAX_HEADER_BYTES} bytes")
        try:
            text = raw.decode()
        except UnicodeDecodeError:
            text = raw.decode("cp1252", "replace")
        # The parser takes a lone CR for a line's end, where the mail server saw none.
        parsed = HeaderParser().parsestr(re.sub(r"\r(?!\n)", " ", text))
        defects = [
            each
            for each in parsed.defects
            if not isinstance(each, MultipartInvariantViolationDefect)
        ]
        # It also sets aside a first or last `From :` line, which a server may take for the sender.
        if defects or parsed.get_payload() or re.match(r"From\s+:", text):
            raise Ignored("its headers are malformed")
        self._parsed = parsed
        subject = policy.default.header_factory("Subject", self.first("Subject")[:MAX_FIELD_CHARS])
        self.subject = " ".join(subject.encode(errors="replace").decode().split())

    def all(self, name: str) -> list[str]:
        """Unfolded but not decoded, topmost first."""
        return [re.sub(r"\r?\n", "", each).strip() for each in self._parsed.get_all(name, [])]

    def first(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def message_ids(self, name: str) -> list[str]:
        return re.findall(r"<[!-;=?-~]{1,250}>", self.first(name))


def is_plain_address(text: str) -> bool:
    return len(text) <= ids.MAX_ID and bool(_ADDRESS.fullmatch(text)) and "=?" not in text


def claimed_sender(headers: Headers) -> Person:
    fields = headers.all("From")
    if len(fields) != 1 or len(fields[0]) > MAX_FIELD_CHARS:
        raise Ignored("it does not have exactly one From header of ordinary length")
    holder = EmailMessage()
    holder.set_raw("From", fields[0])
    parsed = holder["From"]
    if len(parsed.addresses) != 1 or parsed.groups[0].display_name is not None:
        raise Ignored("its From header is not one well-formed address")
    (mailbox,) = parsed.addresses
    # Faulty names are common, and harmless while no program could find an address in them.
    if parsed.defects and not re.fullmatch(f"[^@<]*<{re.escape(mailbox.addr_spec)}>", fields[0]):
        raise Ignored("its From header is not one well-formed address")
    if not is_plain_address(mailbox.addr_spec) or mailbox.addr_spec not in fields[0]:
        raise Ignored("its From address is quoted, encoded or not ASCII")
    name = mailbox.display_name[:100].encode(errors="replace").decode()
    return Person(PLATFORM, ids.normalize(PLATFORM, mailbox.addr_spec), name)


def mentioned_senders(raw: bytes) -> list[Person]:
    """Whom headers that were refused may have meant. Fit only for a warning."""
    text = raw[:MAX_HEADER_BYTES].decode("latin-1")
    fields = " ".join(re.findall(r"(?im)^From *:(.*(?:\n[ \t].*)*)", text))
    found = _ADDRESS.findall(fields[:_MENTION_CHARS])
    return [Person(PLATFORM, ids.normalize(PLATFORM, address)) for address in found]


def check_not_automatic(headers: Headers, sender: Person, own_address: str) -> None:
    def words(name: str) -> set[str]:
        return {re.split(r"[\s;(]", value.lower())[0] for value in headers.all(name)}

    if (
        words("Auto-Submitted") - {"no"}
        or words("Precedence") & {"bulk", "list", "junk", "auto_reply"}
        or any(not path.strip("<> ") for path in headers.all("Return-Path"))
        or "multipart/report" in words("Content-Type")
        or any(map(headers.all, _MACHINE_HEADERS))
        or _MACHINE_SENDER.match(sender.id)
        or sender.id == own_address
    ):
        raise Automatic("it is automatic")


def check_authentic(headers: Headers, sender: Person, authserv_id: str) -> None:
    """Only the topmost result counts: any lower one may be the sender's own work."""
    topmost = headers.first("Authentication-Results")
    if not topmost:
        raise Ignored("it has no Authentication-Results header")
    if len(topmost) > MAX_FIELD_CHARS:
        raise Ignored("its Authentication-Results header is too long")
    try:
        # Servers add a last semicolon, and leave IPv6 addresses unquoted. Colons mean nothing here.
        tidied = topmost.removesuffix(";").replace(":", "_")
        parsed = authres.AuthenticationResultsHeader.parse_value(tidied)
    except (authres.AuthResError, RecursionError):
        raise Ignored("its Authentication-Results header is malformed") from None
    if parsed.authserv_id != authserv_id.lower():
        raise Ignored(f"it was checked by {parsed.authserv_id[:100]}, not by EMAIL_AUTHSERV_ID")
    verdicts = [
        (each.result, [p.value.lower() for p in each.properties if _is_from(p.type, p.name)])
        for each in parsed.results
        if each.method == "dmarc"
    ]
    if verdicts != [("pass", [sender.id.rpartition("@")[2]])]:
        raise Ignored("it did not pass DMARC for its From domain")


def _is_from(kind: str, name: str) -> bool:
    return (kind, name) == ("header", "from")


def check_addressed(headers: Headers, own_address: str) -> None:
    """A signed mail to someone else still passes DMARC when that person sends it on unchanged."""
    for name in ("To", "Cc"):
        fields = headers.all(name)
        listed = getaddresses([fields[0][: MAX_FIELD_CHARS * 4]]) if len(fields) == 1 else []
        for address in (address.lower() for _, address in listed):
            if own_address in (address, re.sub(r"\+[^@]*@", "@", address)):
                return
    raise Ignored("EMAIL_ADDRESS is not in its To or Cc")
