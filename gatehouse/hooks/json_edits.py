"""Changing one value in JSON text, and leaving every other character and comment as it is."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

Keys = Sequence[str | int]
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|(//[^\n]*|/\*.*?\*/)|/\*.*', re.DOTALL)
_BETWEEN = re.compile(r"[\s,:]*")


class _Item(NamedTuple):
    key: str | int
    start: int  # Of its key, if it has one.
    value: int
    end: int


def without_comments(text: str) -> str:
    """Each comment becomes spaces, so that positions stay the same."""
    return _STRING_OR_COMMENT.sub(
        lambda found: re.sub(".", " ", found[0]) if found[1] else found[0], text
    )


def parse(text: str) -> Any:
    """Raises ValueError."""
    return json.loads(without_comments(text), parse_constant=_refuse)


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")


def put(text: str, keys: Keys, value: object) -> str:
    """Set the value at `keys`, whose container exists. An index past the end appends."""
    opening, closing, items = _container(without_comments(text), keys[:-1])
    old = _find(items, keys[-1])
    first = re.search(r'^([ \t]+)"', without_comments(text), re.MULTILINE)
    step = first[1] if first else "  "
    outer = _indent_at(text, opening)
    if "\n" in text[opening:closing] or not (items or keys[:-1]):
        own_line = items and "\n" in text[opening : items[-1].start]
        margin = "\n" + (_indent_at(text, items[-1].start) if own_line else outer + step)
        written = json.dumps(value, indent=step).replace("\n", margin)
    else:
        margin, written = " " * bool(items), json.dumps(value)
    if old:
        return text[: old.value] + written + text[old.end :]
    label = f"{json.dumps(keys[-1])}: " if isinstance(keys[-1], str) else ""
    last = items[-1].end if items else opening + 1
    after = len(text[:closing].rstrip())  # Past any comment on the last item.
    ending = text[after:closing] or (f"\n{outer}" if "\n" in margin and not items else "")
    before = text[:last] + "," * bool(items) + text[last:after]
    return before + margin + label + written + ending + text[closing:]


def remove(text: str, keys: Keys) -> str:
    plain = without_comments(text)
    opening, closing, items = _container(plain, keys[:-1])
    item = _find(items, keys[-1])
    if item is None:
        return text
    start = len(text[: item.start].rstrip())
    if text[start - 1] != plain[start - 1] and text[item.end] != "\n":
        start = item.start  # That line break may be what ends a comment.
    if item is not items[-1]:
        comma = plain.index(",", item.end)
        return text[:start] + text[item.end : comma] + text[comma + 1 :]
    if len(items) > 1:
        comma = plain.index(",", items[-2].end)
        return text[:comma] + text[comma + 1 : start] + text[item.end :]
    inside = text[opening + 1 : start] + text[item.end : closing]
    return text[: opening + 1] + (inside if inside.strip() else "") + text[closing:]


def is_bare(text: str, keys: Keys) -> bool:
    """Whether the container there holds neither an item nor a comment."""
    opening, closing, _ = _container(without_comments(text), keys)
    return not text[opening + 1 : closing].strip()


def _container(plain: str, keys: Keys) -> tuple[int, int, list[_Item]]:
    """Where its brackets are, and its items."""
    opening = _skip(plain, 0)
    for key in keys:
        item = _find(_items(plain, opening)[0], key)
        if item is None:
            raise KeyError(key)
        opening = item.value
    items, closing = _items(plain, opening)
    return opening, closing, items


def _items(plain: str, opening: int) -> tuple[list[_Item], int]:
    read = json.JSONDecoder().raw_decode
    items: list[_Item] = []
    at = _skip(plain, opening + 1)
    while plain[at] not in "]}":
        key, end = read(plain, at) if plain[opening] == "{" else (len(items), at)
        value = _skip(plain, end)
        items.append(_Item(key, at, value, read(plain, value)[1]))
        at = _skip(plain, items[-1].end)
    return items, at


def _find(items: list[_Item], key: str | int) -> _Item | None:
    """Of a key that is there twice, the last one counts."""
    return next((item for item in reversed(items) if item.key == key), None)


def _skip(plain: str, at: int) -> int:
    found = _BETWEEN.match(plain, at)
    return found.end() if found else at


def _indent_at(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]
