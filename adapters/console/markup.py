"""A reply's blocks as HTML. Nothing in them becomes a tag of its own, or loads anything."""

from functools import lru_cache
from html import escape

from adapters import markdown
from adapters.console.transcript import KEPT_MESSAGES
from core.replies import Block


def _link(label: str, url: str) -> str:
    """The address is always in sight, since a label can claim to be another one."""
    anchor = f'<a href="{escape(url)}" target="_blank" rel="noreferrer">{escape(url)}</a>'
    return anchor if label == url else f"{escape(label)} ({anchor})"


_STYLE = markdown.Style(
    escape=escape,
    bold=("<strong>", "</strong>"),
    italic=("<em>", "</em>"),
    strike=("<s>", "</s>"),
    code=lambda text: f"<code>{escape(text)}</code>",
    code_block=lambda text, _: f"<pre><code>{escape(text)}</code></pre>",
    link=_link,
    quote=lambda lines: f"<blockquote>{lines}</blockquote>",
)


@lru_cache(maxsize=2 * KEPT_MESSAGES)
def html(block: Block) -> str:
    if block.kind == "code":
        return _STYLE.code_block(block.text, "")
    inner = markdown.render(block.text, _STYLE) if block.kind == "markdown" else escape(block.text)
    return f'<div class="text">{inner}</div>'
