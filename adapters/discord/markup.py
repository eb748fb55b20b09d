"""A reply as a Discord message."""

import re
from typing import Any

from adapters import markdown
from adapters.splitting import clip
from core.replies import Block, Reply

ROW_BUTTONS = 5
LABEL_UNITS = 80
FENCE_NOTE = "(Each · between backticks above was added so that Discord can show them.)"

_STYLES = {"primary": 1, "normal": 2, "danger": 4}
_SPECIAL = re.compile(
    r"(?P<url>https?://[^\s<>`|*\\]*[^\s<>`|*\\.,:;!?\"')\]])"
    r"|(?P<lead>^[ \t]*(?:\d{1,9}(?=\.\s))?)(?P<mark>[#>+-]|(?<=\d)\.)"
    r"|[\\*_~`|<\[]|@(?=everyone|here)|:(?=[\w+-]{1,40}:)",
    re.MULTILINE,
)


def _escape(text: str) -> str:
    def disarm(found: re.Match[str]) -> str:
        if found["url"]:  # A backslash would become part of the link.
            return f"<{found['url']}>"
        return f"{found['lead'] or ''}\\{found['mark'] or found[0]}"

    return _SPECIAL.sub(disarm, text)


def _code(text: str) -> str:
    if "``" in text or not text.strip():
        return _escape(text)
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def _code_block(text: str, language: str = "") -> str:
    """Nothing escapes three backticks inside a fence, so they are parted where it can be seen."""
    shown = re.sub("`{3,}", lambda run: "·".join(run[0]), text)
    fenced = f"```{language}\n{shown if shown.strip(chr(10)) else shown + ' '}\n```"
    return fenced if shown == text else f"{fenced}\n{FENCE_NOTE}"


_STYLE = markdown.Style(
    escape=_escape,
    bold=("**", "**"),
    italic=("*", "*"),
    strike=("~~", "~~"),
    code=_code,
    code_block=_code_block,
    link=lambda label, url: f"<{url}>" if label == url else f"{_escape(label)} (<{url}>)",
    quote=lambda text: "\n".join(f"> {line}" for line in text.split("\n")),
)


def _block(block: Block) -> str:
    if block.kind == "markdown":
        return markdown.render(block.text, _STYLE)
    return _code_block(block.text) if block.kind == "code" else _escape(block.text)


def content(part: Reply) -> str:
    text = "\n".join(map(_block, part.blocks))
    return text if text.strip() or part.file else "\N{ZERO WIDTH SPACE}"  # Empty is refused.


def message(part: Reply, flags: int = 0) -> dict[str, Any]:
    """The body of a post or an edit, which notifies nobody and previews no link."""
    buttons = [
        {
            "type": 2,
            "style": _STYLES[button.style],
            "label": clip(button.label, LABEL_UNITS),
            "custom_id": button.data,
        }
        for button in part.buttons
    ]
    return {
        "content": content(part),
        "components": [
            {"type": 1, "components": buttons[start : start + ROW_BUTTONS]}
            for start in range(0, len(buttons), ROW_BUTTONS)
        ],
        "allowed_mentions": {"parse": []},
        "flags": flags | 1 << 2,  # SUPPRESS_EMBEDS
    }
