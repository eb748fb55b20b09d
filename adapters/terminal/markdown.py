"""Markdown as coloured text."""

import io
import re

from markdown_it import MarkdownIt
from rich.console import Console
from rich.markdown import Markdown
from rich.text import Text

from adapters.terminal.screen import harmless

MAX_STYLED = 20_000  # Characters. A longer block is shown as it is, since styling blocks the loop.

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_FENCE_OR_BREAK = re.compile(r"(?<=\n\n)(?=\S)|^[ \t]*(`{3,}|~{3,})(.*)$", re.MULTILINE)


def finished_length(text: str) -> int:
    """How much of a growing text is whole blocks, which later text cannot change."""
    length, fence = 0, ""
    for match in _FENCE_OR_BREAK.finditer(text):
        if not match[1]:
            length = length if fence else match.start()
        elif not fence:
            fence = "" if "`" in match[2] else match[1]
        elif match[1].startswith(fence) and not match[2].strip():
            fence = ""
    return length


def render(text: str, width: int) -> str:
    if len(text) > MAX_STYLED or width < 20:
        return text.rstrip("\n")
    document = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    document.parsed = _PARSER.parse(text)  # Rich's own parser would hide anything like <this>.
    output = io.StringIO()
    console = Console(file=output, width=width, force_terminal=True, color_system="standard")
    for segments in console.render_lines(document, pad=False):
        # Again, because parsing turns an entity such as &#x202e; into its character.
        line = Text.assemble(*((harmless(part.text), part.style or "") for part in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)
    return output.getvalue().strip("\n") or text.rstrip("\n")
