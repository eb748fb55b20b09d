"""A model's Markdown in a platform's own markup. Raw HTML stays text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile, zip_longest
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# Past any of these, the text is shown as it was typed.
MAX_CHARACTERS = 16_000
MAX_BRACKETS = 400  # The parser looks ahead from each one.
MAX_MARKS = 1200  # Of * _ ~ | and line ends, which cost the parser most.
MAX_NESTING = 20

TABLE_WIDTH = 60  # A wider table would wrap on a phone, so it is not aligned.

_MARKUP = re.compile(r"[*_`~\[<&\\|]|^[ \t]*(?:[-+#>=]|\d+[.)])|^(?: {4}|\t)", re.MULTILINE)
_LINK = re.compile(r"https?://[^\s/]|mailto:\S", re.IGNORECASE)
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[ \t:|-]+")
_LANGUAGE = re.compile(r"[\w+#.-]{1,24}", re.ASCII)


@dataclass(frozen=True)
class Style:
    """How one platform writes things. A pair is what goes before and after."""

    escape: Callable[[str], str]  # Text that must be shown as it is.
    bold: tuple[str, str]
    italic: tuple[str, str]
    strike: tuple[str, str]
    code: Callable[[str], str]  # Takes unescaped text.
    code_block: Callable[[str, str], str]  # Takes unescaped text, and a language or "".
    link: Callable[[str, str], str]  # Takes an unescaped label and a percent-encoded URL.
    quote: Callable[[str], str]  # Takes rendered lines. Quotes are never nested.


def render(text: str, style: Style) -> str:
    """Render one part of a reply. Links lead only to http, https and mailto addresses."""
    if not _MARKUP.search(text) or _too_costly(text):
        return style.escape(text)
    tokens = _parser().parse(text)
    if any(token.level >= MAX_NESTING - 1 for token in tokens):  # The parser drops what is deeper.
        return style.escape(text)
    return "\n\n".join(_blocks(iter(tokens), style, depth=0, quoted=False))


def _too_costly(text: str) -> bool:
    return (
        len(text) > MAX_CHARACTERS
        or text.count("[") > MAX_BRACKETS
        or sum(map(text.count, "*_~|\n")) > MAX_MARKS
    )


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return bool(_LINK.match(url))

    # The parser's own tables drop surplus cells, and its references hide their lines.
    parser = Parser("commonmark", {"html": False, "maxNesting": MAX_NESTING})
    return parser.enable("strikethrough").disable("reference")


def _blocks(tokens: Iterator["Token"], style: Style, depth: int, quoted: bool) -> list[str]:
    """Render up to the token that closes the current container."""
    blocks = []
    for token in tokens:
        match token.type:
            case "paragraph_open":
                blocks.append(_paragraph(next(tokens), style))
                next(tokens)
            case "heading_open":
                blocks.append(_bold(next(tokens).children or (), style))
                next(tokens)
            case "fence" | "code_block":
                language = token.info.strip()
                if not _LANGUAGE.fullmatch(language):  # Words on the fence's line are kept.
                    blocks.append(style.escape(language))
                    language = ""
                if token.content.strip():
                    blocks.append(style.code_block(token.content.removesuffix("\n"), language))
            case "hr":
                blocks.append("———")
            case "blockquote_open":
                inner = "\n\n".join(_blocks(tokens, style, depth, quoted=True))
                blocks.append(inner if quoted or not inner else style.quote(inner))
            case "bullet_list_open" | "ordered_list_open":
                blocks.append("\n".join(_items(tokens, token, style, depth, quoted)))
            case "blockquote_close" | "list_item_close":
                break
    return [block for block in blocks if block]


def _items(
    tokens: Iterator["Token"], opening: "Token", style: Style, depth: int, quoted: bool
) -> Iterator[str]:
    first = int(opening.attrs.get("start", 1))
    for number, item in enumerate(takewhile(lambda token: token.nesting > 0, tokens), first):
        marker = f"{number}{item.markup}" if item.info else "•"
        body = "\n".join(_blocks(tokens, style, depth + 1, quoted))
        yield f"{'   ' * depth}{marker} {body}"


def _paragraph(inline: "Token", style: Style) -> str:
    lines = inline.content.split("\n")
    rule = next((n for n, line in enumerate(lines) if n and _TABLE_RULE.fullmatch(line)), 0)
    if not rule:
        return _inline(inline.children or (), style)
    body = list(takewhile(lambda line: "|" in line, lines[rule + 1 :]))
    before, after = lines[: rule - 1], lines[rule + 1 + len(body) :]
    pieces = (
        _inline(_spans("\n".join(before)), style),
        _table([lines[rule - 1], *body], style),
        _inline(_spans("\n".join(after)), style),
    )
    return "\n".join(filter(None, pieces))


def _table(lines: list[str], style: Style) -> str:
    rows = [
        [_spans(cell.strip()) for cell in re.split(r"(?<!\\)\|", line.strip().strip("|"))]
        for line in lines
    ]
    linked = any(span.type in ("link_open", "image") for row in rows for c in row for span in c)
    if not linked and max(map(len, rows)) < TABLE_WIDTH // 3:
        cells = [[_words(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip_longest(*cells, fillvalue="")]
        if sum(widths) + 2 * len(widths) <= TABLE_WIDTH:
            cells.insert(1, ["-" * width for width in widths])
            aligned = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
            return style.code_block("\n".join(aligned), "")
    bar = style.escape(" | ")
    head = bar.join(_bold(cell, style) for cell in rows[0])
    return "\n".join([head, *(bar.join(_inline(c, style) for c in row) for row in rows[1:])])


def _spans(text: str) -> Sequence["Token"]:
    return _parser().parseInline(text)[0].children or ()


def _words(spans: Sequence["Token"]) -> str:
    return "".join(" " if span.type.endswith("break") else span.content for span in spans)


def _bold(spans: Sequence["Token"], style: Style) -> str:
    text = _inline(spans, style, inside="strong")
    return text and text.join(style.bold)


def _inline(spans: Sequence["Token"], style: Style, inside: str = "") -> str:
    pairs = {"strong": style.bold, "em": style.italic, "s": style.strike}
    depths = {tag: int(tag == inside) for tag in pairs}
    out = []
    remaining = iter(spans)
    for span in remaining:
        if span.markup == "__":  # Far more often `__init__` than emphasis.
            out.append(style.escape("__"))
        elif span.tag in pairs:
            before = depths[span.tag]
            depths[span.tag] += span.nesting
            if not before or not depths[span.tag]:  # No platform nests a style in itself.
                out.append(pairs[span.tag][span.nesting < 0])
        elif span.type == "link_open":
            url = str(span.attrs["href"])
            label = _words(list(takewhile(lambda inner: inner.type != "link_close", remaining)))
            out.append(style.link(label.strip() or url, url) if url else style.escape(label))
        elif span.type == "image" and (url := str(span.attrs["src"])):
            out.append(style.link(span.content.strip() or url, url))
        elif span.type == "code_inline":
            out.append(style.code(span.content))
        elif span.type.endswith("break"):
            out.append("\n")
        else:
            out.append(style.escape(span.content))
    return "".join(out)
