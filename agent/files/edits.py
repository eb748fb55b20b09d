"""Working out a file's new bytes, and showing the change. Nothing here does any I/O."""

import difflib
import json
import posixpath
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, islice

from msgspec import Struct

from agent.files.read import MAX_FILE_BYTES
from agent.tools.base import ToolError
from core.config.schema import Config
from core.redaction import MASK, mask
from core.textfiles import TextError, decode, guess_encoding

MAX_NESTING = 200
_MAX_COMPARED_LINES = 2000  # Past this, a diff shows the changed stretch as gone and come anew.
_MAX_COUNTED = 20  # Matches that overlap, since each costs its whole length.
_TOO_LARGE = f"Not written: the file would be over the limit of {MAX_FILE_BYTES:,} bytes."
_LINE_END = re.compile(r"\r\n|\r|\n")
_FORMATS = {".json": "JSON", ".yaml": "YAML", ".yml": "YAML", ".toml": "TOML"}


class Edit(Struct, frozen=True):
    new: str
    old: str | None = None  # None replaces the whole file; empty adds to its end.
    everywhere: bool = False


@dataclass(frozen=True)
class _Saved:
    """A file's text exactly as it is stored: with its byte order mark and its line ends."""

    raw: str = ""
    encoding: str = "utf-8"

    @classmethod
    def of(cls, data: bytes) -> "_Saved":
        decode(data)  # Refuses what is not text.
        encoding = guess_encoding(data)
        return cls(data.decode(encoding), encoding)

    def fit(self, text: str) -> str:
        """With the line end that the file uses most, if it has any."""
        pairs = self.raw.count("\r\n")
        counts = {
            "\n": self.raw.count("\n") - pairs,
            "\r\n": pairs,
            "\r": self.raw.count("\r") - pairs,
        }
        end = max(counts, key=counts.__getitem__)
        return re.sub(r"\r?\n", end, text) if counts[end] else text


def apply(edit: Edit, data: bytes | None, path: str, readable: bool, config: Config) -> bytes:
    """The new content. `data` is None for a new file. Raises `ToolError` or `TextError`."""
    if data is None and edit.old:
        raise ToolError(f"{path} does not exist.")
    try:
        saved = _Saved.of(data or b"")
    except TextError:
        if edit.old is not None:
            raise
        saved = _Saved()
    new = saved.fit(edit.new)
    if edit.old is None:
        raw = "\ufeff" + new.removeprefix("\ufeff") if saved.raw.startswith("\ufeff") else new
    elif not edit.old:
        open_line = saved.raw.lstrip("\ufeff") and not saved.raw.endswith(("\n", "\r"))
        raw = saved.raw + saved.fit("\n" if open_line else "") + new
    else:
        raw = _replace(saved.raw, edit.old, new, edit.everywhere, readable)
    _keep_secrets(saved.raw, raw, readable, config)
    # A file that never parsed is a dialect, such as JSON with comments, or is being mended.
    if (fault := _fault(path, raw)) and not (saved.raw.strip() and _fault(path, saved.raw)):
        raise ToolError(f"Not written: {path} would not be valid {fault}")
    try:
        data = raw.encode(saved.encoding)
    except UnicodeEncodeError as error:
        raise ToolError(
            f"Not written: {path} is in {saved.encoding}, which has no {raw[error.start]!r}. "
            "Convert the file to UTF-8 first."
        ) from error
    if len(data) > MAX_FILE_BYTES:
        raise ToolError(_TOO_LARGE)
    return data


def _replace(raw: str, old: str, new: str, everywhere: bool, readable: bool) -> str:
    # In a withheld file, matching part of a line would let its value be guessed.
    find = partial(_find, raw, old, whole_lines=not readable, overlapping=not everywhere)
    most = None if everywhere else _MAX_COUNTED + 1
    spans = list(islice(find(""), most)) or list(islice(find(" \t"), most))
    if not spans:
        why = "Read the file, and copy the text exactly."
        if MASK in old:
            why = f"{MASK} stands for a secret: choose text beside it."
        elif not readable:
            why = "In a file that cannot be read, it must be whole lines."
        raise ToolError(f"old_string is not in the file. {why}")
    if len(spans) > 1 and not everywhere:
        count = len(spans) if len(spans) <= _MAX_COUNTED else f"over {_MAX_COUNTED}"
        raise ToolError(f"old_string is there {count} times. Give more, or set replace_all.")
    if len(spans) * len(new) > MAX_FILE_BYTES:
        raise ToolError(_TOO_LARGE)
    edges = [0, *chain.from_iterable(spans), len(raw)]
    return new.join(raw[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _find(
    raw: str, old: str, ignored: str, *, whole_lines: bool, overlapping: bool
) -> Iterator[tuple[int, int]]:
    """Where `old` is, whatever the line ends, and whatever `ignored` characters precede them."""
    lines = [line.rstrip(ignored) for line in _LINE_END.split(raw)]
    *whole, last = _LINE_END.split(old)
    text, wanted = "\n".join(lines), "\n".join([*(line.rstrip(ignored) for line in whole), last])
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    raw_starts = [0, *(end.end() for end in _LINE_END.finditer(raw))]

    def in_raw(at: int) -> int:
        line = bisect_right(starts, at) - 1
        return raw_starts[line] + at - starts[line]

    length, start = len(wanted), 0
    if whole_lines:  # Both gain a line end in front, so a match is found at the same index.
        start, after = int(text.startswith("\ufeff")), "\n" if last else ""
        text, wanted = "\n" * (start + 1) + text[start:] + after, f"\n{wanted}{after}"
    while (at := text.find(wanted, start)) >= 0:
        yield in_raw(at), in_raw(at + length)
        start = at + (1 if overlapping else length)


def _keep_secrets(old: str, new: str, readable: bool, config: Config) -> None:
    if MASK not in new or (readable and mask(old, config) == old):
        return
    if {line for line in new.splitlines() if MASK in line} - set(old.splitlines()):
        raise ToolError(
            f"Not written: {MASK} would replace a real value that you were not shown. "
            "Use patch on the other lines."
        )


def _fault(path: str, text: str) -> str:
    """The format, and why the text is not in it. Empty if all is well."""
    name, text = _FORMATS.get(posixpath.splitext(path)[1].lower()), text.removeprefix("\ufeff")
    try:
        if name == "JSON":
            json.loads(text, parse_constant=_no_constant, parse_int=str)
        elif name == "TOML":
            import tomllib

            tomllib.loads(text)
        elif name == "YAML":
            _parse_yaml(text)
    except (ValueError, RecursionError) as error:
        return f"{name}: {error}"
    return ""


def _no_constant(word: str) -> None:
    raise ValueError(f"{word} is not a JSON value")


def _parse_yaml(text: str) -> None:
    """Builds no values, so a program's own tags pass and aliases cost nothing."""
    import yaml

    anchors, depth = set(), 0
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise ValueError(f"it is nested more than {MAX_NESTING} deep")
            if isinstance(event, yaml.AliasEvent) and event.anchor not in anchors:
                raise ValueError(f"the alias *{event.anchor} has no anchor")
            anchors.add(getattr(event, "anchor", None))
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from error


def requested(edit: Edit) -> str:
    """The change as it was asked for, which says nothing of what the file holds."""
    if edit.old is None:
        heading = "The whole file becomes, whatever it holds now:"
    elif not edit.old:
        heading = "Added at the end:"
    else:
        heading = "Replaced everywhere:" if edit.everywhere else "Replaced in one place:"
    return "\n".join([heading, *_signed("-", edit.old or ""), *_signed("+", edit.new)])


def diff(old: str, new: str) -> str:
    before, after = _lines(old), _lines(new)
    head = len(posixpath.commonprefix([before, after]))
    tail = len(posixpath.commonprefix([before[head:][::-1], after[head:][::-1]]))
    head, tail = max(0, head - 2), max(0, tail - 2)
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    groups = [[("replace", 0, len(before), 0, len(after))]]
    if len(before) + len(after) <= _MAX_COMPARED_LINES:
        groups = list(difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(2))
    shown = []
    for group in groups:
        shown.append(f"@@ line {head + group[0][1] + 1} @@")
        for deed, start, end, new_start, new_end in group:
            shown += [(" " if deed == "equal" else "-") + line for line in before[start:end]]
            shown += [f"+{line}" for line in after[new_start:new_end] if deed != "equal"]
    return "\n".join(shown) or "No line changes."


def _signed(sign: str, text: str) -> list[str]:
    return [sign + line for line in _lines(text)]


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []
