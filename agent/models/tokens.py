"""Token counts, for when a server gives none."""

from collections.abc import Sequence

from agent.models.base import Entry

_CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_IMAGE = 1500


def estimate_tokens(entries: Sequence[Entry], more: str = "") -> int:
    characters, images = len(more), 0
    for entry in entries:
        characters += len(entry.text) + sum(len(c.name) + len(c.arguments) for c in entry.calls)
        characters += sum(len(repr(kept)) for kept in entry.thinking)
        images += len(entry.images)
    return tokens_in(characters) + images * _TOKENS_PER_IMAGE


def tokens_in(characters: int) -> int:
    return characters // _CHARACTERS_PER_TOKEN + 1
