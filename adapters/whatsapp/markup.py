"""A reply as a WhatsApp message.

WhatsApp has no escape for its marks. Only monospace shows text as it is, so that is used for any
literal text that could be taken for formatting.
"""

import re
from collections.abc import Iterator
from typing import Any

from adapters import markdown, splitting
from adapters.splitting import clip, units
from core.replies import Block, Reply

MAX_TEXT = 4096
MAX_TEXT_WITH_BUTTONS = 1024
MAX_BUTTONS, BUTTON_UNITS = 3, 20
MAX_ROWS, ROW_UNITS = 10, 24

_OPENING_MARK = re.compile(r"`|(?<![^\W_])[*_~]\S|^[>*-] ", re.MULTILINE)
_GAP = "\N{ZERO WIDTH SPACE}"


def _monospace(text: str) -> str:
    # A backtick beside another, or beside the fence, could end the block early.
    return "```" + re.sub(r"(?<![^`])(?=`)|(?<=`)\Z", _GAP, text) + "```" if text.strip() else text


_STYLE = markdown.Style(
    escape=str,
    bold=("*", "*"),
    italic=("_", "_"),
    strike=("~", "~"),
    code=lambda text: _monospace(text) if "`" in text else f"`{text}`",
    code_block=lambda text, _: _monospace(text),
    link=lambda label, url: url if label == url else f"{label} ({url})",
    quote=lambda text: "> " + text.replace("\n", "\n> "),
)


def _block(block: Block) -> str:
    if block.kind == "markdown":
        return markdown.render(block.text, _STYLE)
    literal = block.kind == "code" or _OPENING_MARK.search(block.text)
    return _monospace(block.text) if literal else block.text


def _render(part: Reply) -> str:
    return "\n".join(map(_block, part.blocks)).encode(errors="replace").decode()


def _measure(part: Reply) -> int:
    return units(_render(part))


def parts(reply: Reply) -> Iterator[Reply]:
    return splitting.without_blanks(_cut(reply), lambda part: not part.text.strip())


def _cut(reply: Reply) -> Iterator[Reply]:
    for part in splitting.parts(reply, MAX_TEXT, _measure):
        if part.buttons:
            yield from splitting.parts(part, MAX_TEXT_WITH_BUTTONS, _measure)
        else:
            yield part


def message(part: Reply) -> dict[str, Any]:
    """Text, up to three buttons, or a list of up to ten. No link is previewed."""
    text = _render(part)
    text = text if text.strip() else "…"
    if not part.buttons:
        return {"type": "text", "text": {"body": text, "preview_url": False}}
    action: dict[str, Any]
    if len(part.buttons) <= MAX_BUTTONS:
        keys = [{"id": each.data, "title": clip(each.label, BUTTON_UNITS)} for each in part.buttons]
        kind, action = "button", {"buttons": [{"type": "reply", "reply": key} for key in keys]}
    else:
        rows = [{"id": each.data, "title": clip(each.label, ROW_UNITS)} for each in part.buttons]
        kind, action = "list", {"button": "Answer", "sections": [{"rows": rows[:MAX_ROWS]}]}
    content = {"type": kind, "body": {"text": text}, "action": action}
    return {"type": "interactive", "interactive": content}
