"""Which thread a mail belongs to, and the mail that continues one."""

import hashlib
import mimetypes
import re
from email import policy
from email.message import EmailMessage
from email.utils import formatdate

from msgspec import Struct

from adapters.email.screening import Headers
from core.replies import Reply
from core.visible import shortened

MAX_REFERENCES = 20
MAX_SUBJECT = 200
_OUR_ID = re.compile(r"<gatehouse\.([0-9a-f]{16})\.")
# Seven bits pass any server. A folded message id would be encoded, and match nothing.
_POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")


class Thread(Struct, frozen=True):
    """What a reply needs from the last mail that came in a thread."""

    subject: str
    references: list[str]
    heard_at: float


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]


def locate(headers: Headers, key: str, now: float) -> tuple[str, Thread]:
    """Our own ids name their thread, since some programs cite only the mail that they answer."""
    cited = [
        id
        for name in ("References", "In-Reply-To", "Message-ID")
        for id in headers.message_ids(name)
    ]
    chain = list(dict.fromkeys(cited))
    ours = (match[1] for id in reversed(chain) if (match := _OUR_ID.match(id)))
    name = next(ours, None) or digest(chain[0] if chain else key)
    references = chain[:1] + chain[1:][1 - MAX_REFERENCES :]
    return name, Thread(shortened(headers.subject, MAX_SUBJECT), references, now)


def answers_older(thread: Thread, sent: Thread) -> bool:
    """Whether the last mail that came answers one of the bot's other than the last one `sent`."""
    ours = [id for id in thread.references if _OUR_ID.match(id)]
    return bool(ours) and f".{sent.references[0]}@" not in ours[-1]


def compose(
    sender: str, recipient: str, name: str, thread: Thread | None, part: Reply, key: str
) -> bytes:
    """Plain text, so that nothing in it is fetched or run by the reader's program."""
    mail, text = EmailMessage(_POLICY), "\n\n".join(block.text for block in part.blocks)
    text = text.encode(errors="replace").decode().replace("\0", "\N{REPLACEMENT CHARACTER}")
    unique = digest(recipient, key)  # The same on a retry, so that a repeat can be dropped.
    mail["From"], mail["To"], mail["Date"] = sender, recipient, formatdate(usegmt=True)
    mail["Subject"] = _subject(thread, text)
    domain = sender.rpartition("@")[2]
    mail.set_raw("Message-ID", f"<gatehouse.{name if thread else unique}.{unique}@{domain}>")
    if thread and thread.references:
        mail.set_raw("In-Reply-To", thread.references[-1])
        mail.set_raw("References", "\n ".join(thread.references))
    mail["Auto-Submitted"] = "auto-replied" if thread else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "All"
    mail.set_content(text, cte="quoted-printable")
    if file := part.file:
        guess = mimetypes.guess_type(file.name)[0] or "message/"
        kind = "application/octet-stream" if guess.startswith("message/") else guess
        main, _, sub = kind.partition("/")
        mail.add_attachment(file.content, maintype=main, subtype=sub, filename=_line(file.name))
    return mail.as_bytes()


def _subject(thread: Thread | None, text: str) -> str:
    if thread is None:
        return f"gatehouse: {_line(text[:60])}"
    subject = _line(thread.subject)
    return subject if subject.lower().startswith("re:") else f"Re: {subject}"


def _line(text: str) -> str:
    """An encoded word would be decoded as the header is set, and could hold a line break."""
    printable = "".join(char if char.isprintable() else " " for char in text)
    return printable.replace("=?", "= ?").strip()
