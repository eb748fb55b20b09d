"""A rich message's blocks as text, in reading order.

Blocks are read by their fields, not their types, so one that is added later still gives its words.
"""

from collections.abc import Callable
from typing import Any

from adapters import content
from adapters.content import at, each, lines, word


class RichReader:
    def __init__(self, is_bot: Callable[[str, Any], bool]) -> None:
        self._is_bot = is_bot  # Given a username and an id.
        self.mentions_bot = False
        self.media: list[dict[str, Any]] = []  # The blocks that may hold a file.

    def blocks(self, blocks: list[Any], depth: int = 0) -> str:
        if depth > content.MAX_DEPTH:
            return content.TOO_DEEP
        return lines(*(self._block(b, depth + 1) for b in blocks if isinstance(b, dict)))

    def _block(self, block: dict[str, Any], depth: int) -> str:
        kind = word(block, "type")
        self.media.append(block)
        rows = (row for row in each(block, "cells") if isinstance(row, list))
        text = lines(
            self._span(block.get("summary"), depth),
            self._span(block, depth),
            self.blocks(each(block, "blocks"), depth),
            self.blocks(each(block, "items"), depth),
            *(" | ".join(self._span(cell, depth) for cell in row) for row in rows),
            *(self._span(button, depth) for button in each(block, "buttons")),
            content.location(block["location"]) if "location" in block else "",
            self._span(block.get("caption"), depth),
            self._span(at(block, "caption", "credit") or block.get("credit"), depth),
        )
        if "label" in block:  # An item of a list.
            box = ("[x] " if block.get("is_checked") else "[ ] ") * bool(block.get("has_checkbox"))
            return f"{word(block, 'label')} {box}" + text.replace("\n", "\n  ")
        if kind.endswith("quote"):
            return content.quotation(text)
        if kind == "pre":
            return f"```{word(block, 'language')}\n{text}\n```"
        return f"# {text}" if kind == "heading" else text

    def _span(self, span: Any, depth: int) -> str:
        if depth > content.MAX_DEPTH:
            return content.TOO_DEEP
        if isinstance(span, list):
            return "".join(self._span(inner, depth + 1) for inner in span)
        if not isinstance(span, dict):
            return word(span)
        if self._is_bot(word(span, "username"), at(span, "user", "id")):
            self.mentions_bot = True
            return ""
        text = self._span(span.get("text") or span.get("button"), depth + 1)
        text = text or content.words(span, "expression", "alternative_text")
        if span.get("type") == "strikethrough":
            return f"~~{text}~~"
        return content.linked(text, word(span, "url"))
