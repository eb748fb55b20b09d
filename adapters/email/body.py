"""A mail's own words, what it quotes, and its files."""

import re
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.message import MIMEPart
from email.parser import BytesHeaderParser
from typing import NamedTuple

import quotequail  # type: ignore[import-untyped]
from inscriptis.css_profiles import CSS_PROFILES  # type: ignore[import-untyped]
from inscriptis.html_engine import Inscriptis  # type: ignore[import-untyped]
from inscriptis.model.config import ParserConfig  # type: ignore[import-untyped]
from lxml import html  # type: ignore[import-untyped]

from core import apart

MAX_IN_A_THREAD = 2**22  # Bytes. A larger mail is parsed in a process of its own.
MAX_PARTS = 100
MAX_TEXT_CHARS = 1_000_000
MAX_HTML_TAGS = 20_000
MAX_SEARCHED_LINES = 5000  # For the start of a quotation.
_TOO_LONG = f"its text is over {MAX_TEXT_CHARS:,} characters"
_HEAD_BYTES = 32_000
_INTRO_CHARS = 300  # "On ..., someone wrote:" is never longer, and its patterns are quadratic.

#: Programs name the first and send the second, which has more characters.
_CHARSETS = {
    "iso-8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "ks_c_5601-1987": "cp949",
    "euc-kr": "cp949",
    "shift_jis": "cp932",
    "windows-31j": "cp932",
    "iso-2022-jp": "iso2022_jp_ext",
    "iso-8859-8-i": "iso-8859-8",
    "windows-874": "cp874",
    "us-ascii": "utf-8",
}
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature")
_HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_FORWARD_HEAD = re.compile(r"---|___|\*?\w+ ?:")
_OUTLOOK_INTRO = re.compile(
    r"\*?(?:From|Von|De|Van|Da) ?:.*\n\*?(?:Sent|Date|Gesendet|Envoyé|Enviad|Verzonden|Inviato)"
)


class Unreadable(Exception):
    """What to tell the sender."""


class Words(NamedTuple):
    own: str
    quoted: str


class Enclosure(NamedTuple):
    name: str
    media_type: str
    content: bytes


def read(raw: bytes) -> tuple[str, list[Enclosure]]:
    """The text and the files. A mail that is attached is a file, never the sender's words."""
    if raw.count(b"\n--") > 100 * MAX_PARTS:  # Counted first, since parsing each part is costly.
        raise Unreadable(f"it has over {MAX_PARTS} parts")
    try:
        return _read(raw) if len(raw) <= MAX_IN_A_THREAD else apart.call(_read, raw)
    except Unreadable:
        raise
    except OSError as error:
        raise Unreadable(f"the gateway could not parse so large a one ({error})") from error
    except Exception as error:  # The parsers raise anything. One mail must not stop the rest.
        raise Unreadable(f"its structure is broken ({type(error).__name__})") from error


def read_enclosed(raw: bytes) -> tuple[str, str]:
    """Whom an attached mail claims to be from, and its subject and text."""
    text, _ = read(raw)
    try:
        head = BytesHeaderParser(policy=policy.default).parsebytes(raw[:_HEAD_BYTES])
        return str(head.get("From", "")), f"Subject: {head.get('Subject', '')}\n{text}"
    except Exception as error:  # As in `read`.
        raise Unreadable(f"its headers are broken ({type(error).__name__})") from error


def _read(raw: bytes) -> tuple[str, list[Enclosure]]:
    texts, files = [], []
    for count, part in enumerate(_leaves(message_from_bytes(raw, policy=policy.default))):
        if count >= MAX_PARTS:
            raise Unreadable(f"it has over {MAX_PARTS} parts")
        kind, name = part.get_content_type(), part.get_filename()
        is_text = kind in ("text/plain", "text/html") or kind.startswith("multipart/")
        if is_text and not name and not part.is_attachment():
            texts.append(_text(part))
        elif kind not in _SIGNATURES:
            name = name or ("mail.eml" if kind == "message/rfc822" else "file")
            files.append(Enclosure(name, kind, _content(part)))
        if sum(map(len, texts)) > MAX_TEXT_CHARS:
            raise Unreadable(_TOO_LONG)
    return "\n".join(texts), files


def _leaves(part: MIMEPart) -> Iterator[MIMEPart]:
    children = list(part.iter_parts()) if part.get_content_maintype() == "multipart" else None
    if children is None or not part.is_multipart():
        yield part
        return
    if part.get_content_subtype() == "alternative":
        plain = (
            c for c in children if c.get_content_type() == "text/plain" and _content(c).strip()
        )
        marked_up = (
            c for c in children[::-1] if c.get_content_type().endswith(("html", "related"))
        )
        chosen = [*plain, *marked_up, *children[::-1]][:1]
        # Pictures and files may hang from the other form alone.
        yield from (leaf for child in chosen for leaf in _leaves(child))
        others = (leaf for child in children if child is not chosen[0] for leaf in _leaves(child))
        yield from (leaf for leaf in others if leaf.get_filename())
    else:
        for child in children:
            yield from _leaves(child)


def _content(part: MIMEPart) -> bytes:
    if part.is_multipart():
        return b"".join(bytes(inner) for inner in part.iter_parts())
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _text(part: MIMEPart) -> str:
    charset = part.get_content_charset("utf-8")
    text = _decode(_content(part), _CHARSETS.get(charset, charset))
    if len(text) > MAX_TEXT_CHARS:
        raise Unreadable(_TOO_LONG)
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    text = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "", text)
    if part.get_content_subtype() == "html":
        return _without_markup(text).replace("\xa0", " ")
    if str(part.get_param("format")).lower() == "flowed":
        return _unflowed(text, str(part.get_param("delsp")).lower() == "yes")
    return text


def _decode(content: bytes, charset: str) -> str:
    for attempt in (charset, "utf-8"):
        try:
            return content.decode(attempt)
        except (LookupError, ValueError):
            continue  # The label is unknown or untrue.
    return content.decode("cp1252", "replace")


def _unflowed(text: str, drops_space: bool) -> str:
    """Join the lines that the sender's program wrapped (RFC 3676)."""
    pieces, flowing = [], None
    for line in text.split("\n"):
        words = line.lstrip(">")
        marks, words = line[: len(line) - len(words)], words.removeprefix(" ")
        if flowing != marks:
            pieces.append(f"\n{marks} " if marks else "\n")
        flowing = marks if words.endswith(" ") and words != "-- " else None
        pieces.append(words[:-1] if flowing is not None and drops_space else words)
    return "".join(pieces)[1:]


def _without_markup(markup: str) -> str:
    """With quotations marked as in plain mail."""
    if markup.count("<") > MAX_HTML_TAGS:
        raise Unreadable(f"it has over {MAX_HTML_TAGS:,} HTML tags")
    parser = html.HTMLParser(encoding="utf-8", huge_tree=True)  # Or deep text is silently dropped.
    tree = html.document_fromstring(b"<html>" + markup.encode(), parser)
    for styled in tree.xpath("//*[@style]"):  # Margins would be laid out, however wide.
        styled.set("style", "display:none" if _HIDDEN.search(styled.get("style")) else "")
    # Laid out as a grid, one wide cell would pad every row.
    for cell in tree.iter("table", "tr", "td", "th"):
        cell.tag, cell.tail = ("span", " ") if cell.tag in ("td", "th") else ("div", cell.tail)
    config = ParserConfig(css=CSS_PROFILES["strict"], display_links=True)
    for quotation in tree.xpath("//blockquote[not(ancestor::blockquote)]"):
        tail, quotation.tail = quotation.tail, None
        lines = Inscriptis(quotation, config).get_text().strip().split("\n")
        quotation.clear()
        quotation.tail = tail
        quotation.tag, quotation.text = "pre", "\n".join(f"> {line.strip()}" for line in lines)
    return str(Inscriptis(tree, config).get_text())


def separate(text: str, own_address: str, *, drop_ours: bool = False) -> Words:
    """Answers between or below quoted lines are the sender's own. The signature is dropped.

    `drop_ours` also drops the quotation of the bot's mail, and no other.
    """
    lines = text.split("\n")
    start = _start_of_quotation(lines[:MAX_SEARCHED_LINES], own_address)
    start = len(lines) if start == MAX_SEARCHED_LINES else start
    below = lines[start:]
    marked = next((n for n, line in enumerate(below[:5]) if line.startswith(">")), None)
    if marked is None or any(_FORWARD_HEAD.match(line) for line in below[:marked]):
        marked = len(below)  # Unmarked, it runs to the end.
    ours = _our_quotation("\n".join(below), own_address) if drop_ours else range(0)
    own, quoted, in_signature = [], [], False
    for n, line in enumerate(lines, -start):
        if n in ours:
            in_signature = False
        elif 0 <= n < marked or line.startswith(">"):
            in_signature = False
            quoted.append(line)
        elif not (in_signature := in_signature or line == "-- "):
            own.append(line)
    return Words("\n".join(own).strip(), "\n".join(quoted).strip())


def _our_quotation(text: str, own_address: str) -> range:
    """Its lines: an introduction that names the bot, and the marked ones straight after it."""
    some = f".{{0,{_INTRO_CHARS}}}"
    naming = f"{some}{re.escape(own_address)}{some}"
    intro = rf"^(?:{some}<\n)?{naming}(?:\n.{{0,20}})?[:：] ?\n"  # It may be wrapped.
    # Outlook marks nothing, so its quotation runs to the end.
    unmarked = rf"^(?:[-_]{{5}}{some}\n)?(?={naming}\n){_OUTLOOK_INTRO.pattern}(?s:.*)"
    for pattern in (rf"{intro}(?:>? ?\n){{0,2}}(>+).*(?:\n\1.*)*", unmarked):
        if found := list(re.finditer(pattern, text, re.IGNORECASE | re.MULTILINE)):
            start, end = found[-1].span()  # An earlier one is the sender's own excerpt.
            return range(text.count("\n", 0, start), text.count("\n", 0, end) + 1)
    return range(0)


def _start_of_quotation(lines: list[str], own_address: str) -> int:
    clipped = [line[:_INTRO_CHARS] for line in lines]
    spans = quotequail.quote("\n".join(clipped), limit=len(lines) + 1, quote_intro_line=True)
    start = len(lines) - spans[1][1].count("\n") - 1 if len(spans) > 1 else len(lines)
    for n, line in enumerate(clipped[:start]):
        # In any language, a reply to the bot is introduced by a line that names it.
        names_bot = own_address in line.lower() and line.rstrip().endswith((":", "："))
        before_quote = any(later.startswith(">") for later in clipped[n + 1 : n + 4])
        if (names_bot and before_quote) or _OUTLOOK_INTRO.match("\n".join(clipped[n : n + 2])):
            return n
    return start
