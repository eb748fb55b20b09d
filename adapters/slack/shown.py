"""What a Slack message shows, in plain words: its text, blocks, attachments and files."""

import re
from typing import Any

from adapters import content
from adapters.content import at, each, lines, word, words
from adapters.slack.api import Json
from core.events import Attachment, AttachmentKind, Quote, QuoteKind

_TOKEN = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
#: The fields of blocks and elements that hold more of them, in reading order.
_CHILDREN = (
    *("title", "rich_text_title", "subtitle", "caption", "label", "name", "text", "body"),
    *("description", "subtext", "fields", "elements", "element", "option_groups", "options"),
    *("details", "output", "sources", "tasks", "chart", "segments", "series", "data"),
    *("items", "block", "blocks", "child_blocks", "actions", "accessory"),
)
_RUNS = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")
_MENTIONS = {"user_id": "@", "usergroup_id": "@", "range": "@", "channel_id": "#", "file_id": ""}


def as_typed(text: str) -> str:
    """Undo Slack's links and escapes, which would otherwise end up in commands."""

    def unwrap(found: re.Match[str]) -> str:
        target, label = found.groups()
        if target.startswith(("@", "#", "!")):
            return target[0].replace("!", "@") + (label or target[1:]).removeprefix("@")
        if not label or re.sub("^(https?://|mailto:|tel:)", "", target) == label:
            return label or target
        return target if label == target else f"{label} ({target})"

    return _TOKEN.sub(unwrap, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def quote(kind: QuoteKind, raw: Json, author: str) -> Quote:
    """Someone's whole message. Where it has blocks, its text is only for notifications."""
    inner = attached(raw)
    text = lines(
        blocks(each(raw, "blocks")) or as_typed(word(raw, "text")),
        *(f"{q.author}: {q.text}" if q.author else q.text for q in inner),
    )
    return Quote(kind, author, text, (*files(raw), *(f for q in inner for f in q.attachments)))


def attached(raw: Json) -> list[Quote]:
    """Shared messages, previews of links, and what apps attach. All who see it see these."""
    quotes = []
    for item in each(raw, "attachments"):
        inner = [b for m in each(item, "message_blocks") for b in each(m, "message", "blocks")]
        text = lines(
            as_typed(word(item, "pretext")),
            content.linked(as_typed(word(item, "title")), word(item, "title_link")),
            blocks(inner) or as_typed(word(item, "text")),
            blocks(each(item, "blocks")),
            *(as_typed(words(f, "title", "value", between=": ")) for f in each(item, "fields")),
            word(item, "image_url"),
            "" if at(item, "is_msg_unfurl") else as_typed(word(item, "footer")),
        ) or as_typed(word(item, "fallback"))
        kind: QuoteKind = "link" if at(item, "is_msg_unfurl") else "shared"
        author = word(item, "author_name") or word(item, "author_id") or word(item, "service_name")
        if text or each(item, "files"):
            quotes.append(
                Quote("forward" if item.get("is_share") else kind, author, text, files(item))
            )
    return quotes


def blocks(some: list[Any]) -> str:
    return lines(*(_block(block, 0) for block in some))


def _block(block: Any, depth: int) -> str:
    """Read mostly by its fields, so that a type that is added later still gives its words."""
    if depth > content.MAX_DEPTH:
        return content.TOO_DEEP
    if isinstance(block, list):
        return lines(*(_block(inner, depth + 1) for inner in block))
    if not isinstance(block, dict):
        return word(block)
    kind = word(block, "type")
    if kind in (*_RUNS, "rich_text_list"):
        inner = [_block(element, depth + 1) for element in each(block, "elements")]
        if kind == "rich_text_list":
            ordered = block.get("style") == "ordered"
            return lines(*(f"{n}. {t}" if ordered else f"- {t}" for n, t in enumerate(inner, 1)))
        text = "".join(inner)
        if kind == "rich_text_quote":
            return content.quotation(text)
        return f"```\n{text}\n```" if kind == "rich_text_preformatted" else text
    if kind == "mrkdwn":
        return as_typed(word(block, "text"))
    if kind == "emoji":
        return f":{word(block, 'name')}:"
    if kind in ("", "color") and "value" in block and "text" not in block:  # Or a chart's point.
        return words(block, "label", "value", between=": ")
    text = lines(
        *(_block(block[key], depth + 1) for key in _CHILDREN if key in block),
        *(_row(row, depth + 1) for row in each(block, "rows")),
    )
    address = word(block, "url") or word(block, "title_url") or word(block, "video_url")
    named = (sign + word(block, field) for field, sign in _MENTIONS.items() if field in block)
    return content.linked(text or words(block, "alt_text", "fallback"), address) or next(named, "")


def _row(row: Any, depth: int) -> str:
    """A table's is a list of cells, and a layout's holds blocks."""
    return " | ".join(_block(cell, depth) for cell in (row if isinstance(row, list) else [row]))


def files(raw: Json) -> tuple[Attachment, ...]:
    return tuple(map(_file, raw.get("files", ())))


def _file(file: Json) -> Attachment:
    media_type = file.get("mimetype") or ""
    kind: AttachmentKind = "document"
    if file.get("subtype") == "slack_audio":
        kind = "voice"
    elif media_type.startswith("image/"):
        kind = "image"
    elif file.get("mode") in ("snippet", "post", "quip", "email"):  # Slack shows these opened.
        kind = "snippet"
    address = file.get("url_private_download") or file.get("url_private") or ""
    return Attachment(address, file.get("name") or "file", kind, media_type, file.get("size", 0))
