"""Editing YAML text so that comments, order and every other value stay as written."""

import io
import json
import re
from collections.abc import Sequence
from typing import Any, cast

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import CommentMark, YAMLError
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, SingleQuotedScalarString
from ruamel.yaml.tokens import CommentToken

from core.errors import ConfigError
from core.settings_text import unknown_line

# ruamel.yaml refuses the escapes that stand for a comment's bytes that are not UTF-8, so they
# pass through it as private-use characters.
_DISGUISE = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}


class _AllText(VersionedResolver):
    """Takes `+1555` and `007` as text, since numbers would be written back without a digit."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is ScalarNode and value not in ("", "<<"):
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)


class Document:
    def __init__(self, text: str) -> None:
        self._restore = {new: old for old, new in _DISGUISE.items()} if unknown_line(text) else {}
        text = text.translate(_DISGUISE)
        self._yaml = YAML()
        self._yaml.Resolver = _AllText
        self._yaml.preserve_quotes = True
        self._yaml.width = 1 << 30
        self._yaml.explicit_start = bool(re.search(r"(?m)^---", text))
        step = re.search(r"(?m)^\w[^#\n]*:[ \t]*\n( +)\w", text)
        indent = len(step[1]) if step else 2
        offset = 0 if re.search(r"(?m)^( *)\w[^#\n]*:[ \t]*\n\1- ", text) else indent
        self._yaml.indent(mapping=indent, sequence=offset + 2, offset=offset)
        # ruamel.yaml drops the comments of an empty document, and those above `---`.
        head = re.match(r"(?:[ \t]*(?:#.*)?\n)*", text + "\n")
        self._head = text[: head.end() if head else 0]
        try:
            top = self._yaml.load(text[len(self._head) :])
        except YAMLError:
            raise ConfigError(
                "config.yaml cannot be edited as it stands. Run `gatehouse config check`."
            ) from None
        self._top = top if isinstance(top, CommentedMap) else CommentedMap()

    def text(self) -> str:
        out = io.StringIO()
        self._yaml.dump(self._top, out)
        text = self._head + "\n" * (self._head[-1:] not in ("", "\n")) + out.getvalue()
        return text.translate(self._restore)

    def set(self, path: Sequence[str], value: Any) -> None:
        parent = self._top
        for name in path[:-1]:
            child = parent.get(name)
            if not isinstance(child, CommentedMap) or _is_shared(parent, name):
                if name == "model" and isinstance(child, str) and child not in ("", "null", "~"):
                    child = {"default": child}
                _put(parent, name, CommentedMap(child if isinstance(child, dict) else {}))
            parent = parent[name]
        _put(parent, path[-1], _node(value))

    def remove(self, name: str) -> None:
        """Drop a top-level key, but not the comments below it."""
        above = list(self._top)[: list(self._top).index(name)]
        below = _take_comments(self._top, name)
        del self._top[name]
        if above:
            _give_comments(self._top, above[-1], below)
        else:
            self._head += below

    def replace_items(self, path: Sequence[str], pairs: Sequence[tuple[Any, Any]]) -> None:
        """Put each new item in its old one's place, so that the comments stay beside it."""
        items, new = self._own_list(path)[1], {_identity(was): now for was, now in pairs}
        for index, item in enumerate(items):
            if _identity(item) in new:
                list.__setitem__(items, index, _item_node(new[_identity(item)]))

    def set_items(self, path: Sequence[str], wanted: Sequence[Any]) -> None:
        """Drop and append items, keeping the others' quotes and comments."""
        parent, items = self._own_list(path)
        if not items:
            self.set(path, [*map(_item_node, wanted)])
            return
        below = _take_comments(parent, path[-1])
        nodes = [*map(_item_node, wanted)]
        keep, present = set(map(_identity, nodes)), set(map(_identity, items))
        items.extend(node for node in nodes if _identity(node) not in present)
        for index in reversed(range(len(items))):
            if _identity(items[index]) not in keep:
                between = _take_comments(items, index)
                del items[index]
                if index:
                    _give_comments(items, index - 1, between)
                else:
                    below = between + below
        if not items:
            below = _comments_above_first(parent, path[-1]) + below
            parent[path[-1]] = CommentedSeq()
        _give_comments(parent, path[-1], below)

    def _own_list(self, path: Sequence[str]) -> tuple[Any, CommentedSeq]:
        """A list and its parent. Empty if there is none that can be edited where it stands."""
        parent: Any = self._top
        for name in path[:-1]:
            own = isinstance(parent, CommentedMap) and not _is_shared(parent, name)
            parent = parent.get(name) if own else None
        items = parent.get(path[-1]) if isinstance(parent, CommentedMap) else None
        own = isinstance(items, CommentedSeq) and not _is_shared(parent, path[-1])
        return parent, cast(CommentedSeq, items) if own else CommentedSeq()


def _identity(item: Any) -> str:
    return json.dumps(item, sort_keys=True, default=str)


def _item_node(item: Any) -> Any:
    """A mapping goes on one line, so that no lost line leaves half an entry."""
    node = _node(item)
    if isinstance(node, CommentedMap):
        node.fa.set_flow_style()
    return node


def _is_shared(parent: CommentedMap, name: str) -> bool:
    """Whether an anchor or a merge shows this value elsewhere too."""
    anchor = getattr(parent.get(name), "anchor", None)
    merged = name in parent and all(name != own for own, _ in parent.non_merged_items())
    return merged or bool(anchor and anchor.value)


def _node(value: Any) -> Any:
    if isinstance(value, CommentedMap):
        return value
    if isinstance(value, dict):
        return CommentedMap({_node(str(name)): _node(item) for name, item in value.items()})
    if isinstance(value, list | tuple):
        return CommentedSeq(map(_node, value))
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    if re.fullmatch(r"[A-Za-z0-9][\w./-]*", value, re.ASCII) and value.lower() != "null":
        return value
    return (SingleQuotedScalarString if value.isprintable() else DoubleQuotedScalarString)(value)


def _put(parent: CommentedMap, name: str, node: Any) -> None:
    """The comments after a section's last line introduce the next one, so they stay last."""
    own = [key for key, _ in parent.non_merged_items()]
    last = name if name in own else own[-1] if own else None
    below = "" if last is None else _take_comments(parent, last)
    if name in own and isinstance(parent[name], CommentedSeq | CommentedMap):
        below = _comments_above_first(parent, name) + below
    if name in own and isinstance(parent[name], str):
        dict.__setitem__(parent, name, "")  # Or the new text would take the old one's quotes.
    if not own:
        parent.fa.set_block_style()
    parent[name] = node
    _give_comments(parent, name, below)


def _last_line(parent: Any, name: Any) -> tuple[list[Any], int]:
    """The comment slot of the line on which a value ends."""
    value = parent[name]
    if isinstance(value, CommentedMap | CommentedSeq) and value and not value.fa.flow_style():
        names = [key for key, _ in value.non_merged_items()] if isinstance(value, dict) else []
        if names or isinstance(value, list):
            return _last_line(value, names[-1] if names else len(value) - 1)
    return parent.ca.items.setdefault(name, [None] * 4), 2 if isinstance(parent, dict) else 0


def _take_comments(parent: Any, name: Any) -> str:
    """Remove and return the comment lines below a value. Its own line's comment stays."""
    slots, index = _last_line(parent, name)
    if slots[index] is None:
        return ""
    own, _, below = str(slots[index].value).partition("\n")
    slots[index].value = f"{own}\n"
    if not own:
        slots[index] = None
    return below


def _give_comments(parent: Any, name: Any, below: str) -> None:
    if below:
        slots, index = _last_line(parent, name)
        slots[index] = slots[index] or CommentToken("\n", CommentMark(0))
        slots[index].value += below


def _comments_above_first(parent: CommentedMap, name: str) -> str:
    """Remove and return the comment lines between a key and its first item."""
    slots = parent.ca.items.get(name) or [None] * 4
    tokens, slots[3] = slots[3] or [], None
    return "".join(" " * token.column + token.value for token in tokens)
