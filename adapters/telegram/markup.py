"""A reply in Telegram's HTML, with no name or command that a tap or a notification would follow."""

import html
import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from adapters import markdown
from adapters.splitting import units
from core.replies import Block, Reply

MAX_TEXT = 4096
# Telegram silently drops entities past 100, and makes more of ours where styles overlap.
MAX_ENTITIES = 90

_escape = partial(html.escape, quote=False)
_TAG = re.compile(r"(<[^>]*>)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SEEN = re.compile(r"[^\s\x00-\x1f\xad\u180e\u200b-\u200f\u202a-\u202e\u2060\u2800\u3164\ufeff]")
_DROPPED = re.compile("[\r\u2028-\u202e\u030a\u0333\u033f]")  # By Telegram, so they part no name.
_SITE = r"https?://(?:[a-z\d-]{1,63}\.){1,8}[a-z]{2,24}(?::[1-9]\d{0,3})?"
_WEB_ADDRESS = re.compile(_SITE + r"(?:[/?#]|$)", re.ASCII | re.IGNORECASE)
_LIVE = re.compile(
    rf"(?P<url>(?<![^\s(]){_SITE}/[\w./@%=&?#~+:-]*)"
    r"|(?<!\w)@\w{2,}"
    r"|(?<![\w/<>])/\w+(?:@\w+)?(?![\w/<>])",
    re.ASCII,
)


def _code_block(text: str, language: str = "") -> str:
    if language:
        return f'<pre><code class="language-{language}">{_escape(text)}</code></pre>'
    return f"<pre>{_escape(text)}</pre>"


def _link(label: str, url: str) -> str:
    if _WEB_ADDRESS.match(url):
        return f'<a href="{html.escape(url)}">{_escape(label)}</a>'
    # Telegram silently drops a link to anything else, such as localhost or a mailbox.
    address = url.removeprefix("mailto:")
    return _escape(label if label in (url, address) else f"{label} ({address})")


_STYLE = markdown.Style(
    escape=_escape,
    bold=("<b>", "</b>"),
    italic=("<i>", "</i>"),
    strike=("<s>", "</s>"),
    code=lambda text: f"<code>{_escape(text)}</code>",
    code_block=_code_block,
    link=_link,
    quote=lambda text: f"<blockquote>{text}</blockquote>",
)
_WRITERS: dict[str, Callable[[str], str]] = {
    "markdown": partial(markdown.render, style=_STYLE),
    "plain": _escape,
    "code": _code_block,
}


class Rendered(NamedTuple):
    html: str
    visible: str
    entities: int

    @property
    def blank(self) -> bool:
        """Telegram would refuse it as empty."""
        return not _SEEN.search(self.visible)


@lru_cache(maxsize=256)  # A part is rendered to be measured, then again to be sent.
def render(blocks: tuple[Block, ...]) -> Rendered:
    written = "\n".join(_WRITERS[block.kind](block.text) for block in blocks if block.text)
    written = _SURROGATE.sub("\ufffd", _DROPPED.sub("", written))
    pieces = _TAG.split(written)  # Text and tags take turns.
    texts = [html.unescape(text) for text in pieces[::2]]
    written = _disarmed(texts, pieces[1::2])
    entities = written.count("</") - written.count("</code></pre>")
    return Rendered(written, "".join(texts), entities)


def measure(part: Reply) -> int:
    """How much of one message a part takes, by its text or its entities."""
    rendered = render(part.blocks)
    return max(units(rendered.visible), rendered.entities * MAX_TEXT // MAX_ENTITIES)


def _disarmed(texts: list[str], tags: list[str]) -> str:
    """Put each @name and /command in a code span.

    Telegram looks for them in the finished text, across tags, and leaves alone any that overlaps
    code or a link.
    """
    live = [found.span() for found in _LIVE.finditer("".join(texts)) if not found["url"]][::-1]
    out: list[str] = []
    offset = shelter = 0
    for text, tag in zip(texts, [*tags, ""], strict=True):
        done = 0
        while live and live[-1][0] < offset + len(text):
            start, end = (position - offset for position in live.pop())
            if not shelter:
                out += _escape(text[done:start]), _STYLE.code(text[start:end])
                done = end
        out += _escape(text[done:]), tag
        offset += len(text)
        shelter += tag.startswith(("<code", "<pre", "<a ")) - (tag in ("</code>", "</pre>", "</a>"))
    return "".join(out)
