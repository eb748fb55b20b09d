"""A reply as a Slack message.

Slack's mrkdwn has no escape for `*`, `_` or a backtick. Rich text needs none: it is a tree whose
text is never parsed, so nothing in it can ping or end a code block.
"""

import re
from typing import Any

from adapters import markdown
from adapters.splitting import clip
from core.replies import Block, Reply

BLOCK_BUTTONS = 25
LABEL_UNITS = 75
FALLBACK_BYTES = 3900  # An edit is refused above 4000.

_Json = dict[str, Any]
_URL = re.compile(r"(https?://[^\s<>`|\\]*[^\s<>`|\\.,:;!?\"')\]])")
_SECTION, _QUOTE, _CODE = "rich_text_section", "rich_text_quote", "rich_text_preformatted"


def _literal(text: str) -> str:
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


def _switch(name: str, text: str) -> str:
    return f"\0{name}\0{text}\0{name}\0"


# Rendered as text in which a name between two NULs switches a style on or off.
_STYLE = markdown.Style(
    escape=_literal,
    bold=("\0bold\0",) * 2,
    italic=("\0italic\0",) * 2,
    strike=("\0strike\0",) * 2,
    code=lambda text: _switch("code", _literal(text)),
    code_block=lambda text, _: _switch(_CODE, _literal(text)),
    link=lambda label, url: url if label == url else f"{_literal(label)} ({url})",
    quote=lambda text: _switch(_QUOTE, text),
)


def _runs(block: Block) -> list[tuple[set[str], str]]:
    """Each stretch of text, with the styles that are on."""
    if block.kind != "markdown":
        return [({_CODE} if block.kind == "code" else set(), block.text)]
    pieces = markdown.render(block.text, _STYLE).split("\0")
    runs: list[tuple[set[str], str]] = [(set(), pieces[0])]
    for name, text in zip(pieces[1::2], pieces[2::2], strict=True):
        runs.append((runs[-1][0] ^ {name}, text))
    return runs


def _spans(styles: set[str], text: str, is_markdown: bool) -> list[_Json]:
    # Plain text has no links, so that it is a way out when Slack refuses an address.
    if _CODE in styles or not is_markdown:
        return [{"type": "text", "text": text}]
    style = dict.fromkeys(sorted(styles - {_QUOTE}), True)
    return [
        {"type": "text", "text": piece}
        | ({"type": "link", "url": piece} if index % 2 else {})
        | ({"style": style} if style else {})
        for index, piece in enumerate([text] if "code" in styles else _URL.split(text))
        if piece
    ]


def _elements(block: Block) -> list[_Json]:
    elements: list[_Json] = []
    for styles, text in _runs(block):
        kind = _CODE if _CODE in styles else _QUOTE if _QUOTE in styles else _SECTION
        if text:
            if not elements or elements[-1]["type"] != kind:
                elements.append({"type": kind, "elements": []})
            elements[-1]["elements"] += _spans(styles, text, block.kind == "markdown")
    return elements


def _fallback(elements: list[_Json]) -> str:
    """What a notification shows. Slack does parse this, so it is escaped."""
    text = "\n".join("".join(span["text"] for span in part["elements"]) for part in elements)
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = text.encode(errors="replace")[:FALLBACK_BYTES].decode(errors="ignore")
    return re.sub(r"&\w*\Z", "", text) if text.strip() else "\N{ZERO WIDTH SPACE}"


def message(part: Reply) -> _Json:
    """The body of a post or an edit, which notifies nobody and previews no link."""
    elements: list[_Json] = []
    for block in part.blocks:
        more = _elements(block)
        if elements and more and elements[-1]["type"] == more[0]["type"] == _SECTION:
            # Slack runs one section into the next.
            elements[-1]["elements"] += [{"type": "text", "text": "\n"}, *more.pop(0)["elements"]]
        elements += more
    buttons = [
        {
            "type": "button",
            "action_id": f"button{index}",
            "text": {"type": "plain_text", "text": clip(button.label, LABEL_UNITS), "emoji": False},
            "value": button.data,
        }
        | ({} if button.style == "normal" else {"style": button.style})
        for index, button in enumerate(part.buttons)
    ]
    blocks = [{"type": "rich_text", "elements": elements}] if elements else []
    for start in range(0, len(buttons), BLOCK_BUTTONS):
        blocks.append({"type": "actions", "elements": buttons[start : start + BLOCK_BUTTONS]})
    return {
        "text": _fallback(elements),
        "blocks": blocks,
        "mrkdwn": False,
        "parse": "none",
        "link_names": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }
