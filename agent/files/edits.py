"""Working out a file's new bytes, and showing the change. Nothing here does any I/O."""

import difflib
import io
import json
import posixpath
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

import msgspec
from msgspec import Struct

from agent.files import matching
from agent.files.read import MAX_FILE_BYTES
from agent.tools.base import ToolError
from core.config.schema import Config
from core.redaction import MASK, mask
from core.textfiles import TextError, blocks, decode, guess_encoding

MAX_NESTING = 200
_MAX_COMPARED_LINES = 2000  # Past this, a diff shows the changed stretch as gone and come anew.
_MAX_COUNTED = 20  # Matches that overlap, since each costs its whole length.
_TOO_LARGE = f"Not written: the file would be over the limit of {MAX_FILE_BYTES:,} bytes."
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
        return text.replace("\r\n", "\n").replace("\n", end) if counts[end] else text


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
    find = partial(matching.find, raw, old, whole_lines=not readable, overlapping=not everywhere)
    for ignored in ("", " \t"):
        if spans := list(islice(more := find(ignored), _MAX_COUNTED + 1)):
            break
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
    result, done = io.BytesIO(), 0  # Neither a list of pieces, nor four bytes a character.
    put = new.encode(errors="surrogatepass")
    for count_so_far, (start, end) in enumerate(chain(spans, more), 1):
        if count_so_far * len(new) > MAX_FILE_BYTES:
            raise ToolError(_TOO_LARGE)
        result.write(raw[done:start].encode() + put)
        done = end
    result.write(raw[done:].encode())
    return result.getvalue().decode(errors="surrogatepass")


def _keep_secrets(old: str, new: str, readable: bool, config: Config) -> None:
    if MASK not in new or (readable and mask(old, config) == old):
        return
    if _masked_lines(new) - _masked_lines(old):
        raise ToolError(
            f"Not written: {MASK} would replace a real value that you were not shown. "
            "Use patch on the other lines."
        )


def _masked_lines(text: str) -> set[str]:
    return {line for block in blocks(text) for line in block.splitlines() if MASK in line}


def _fault(path: str, text: str) -> str:
    """The format, and why the text is not in it. Empty if all is well."""
    name, text = _FORMATS.get(posixpath.splitext(path)[1].lower()), text.removeprefix("\ufeff")
    try:
        if name == "JSON":
            _parse_json(text)
        elif name == "TOML":
            import tomllib

            tomllib.loads(text)
        elif name == "YAML":
            _parse_yaml(text)
    except (ValueError, RecursionError) as error:
        return f"{name}: {error}"
    return ""


def _parse_json(text: str) -> None:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)  # It builds no values.
    except ValueError:  # Python's own is laxer about half characters, and names the line.
        json.loads(text, parse_constant=_no_constant, parse_int=len, object_pairs_hook=len)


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
    old, new = (text if text[-1:] in ("", "\n") else f"{text}\n" for text in (old, new))
    start = old.rfind("\n", 0, _alike(old, new)) + 1
    same = _alike(old[start:][::-1], new[start:][::-1])
    end = len(old) - same
    for _ in range(2):  # Lines of context.
        start = old.rfind("\n", 0, max(start - 1, 0)) + 1
    on_a_line = all(text[: len(text) - same][-1:] in ("", "\n") for text in (old, new))
    for _ in range(2 if on_a_line else 3):
        end = old.find("\n", end) + 1 or len(old)
    head = old.count("\n", 0, start)
    old, new = old[start:end], new[start : end + len(new) - len(old)]
    if old.count("\n") + new.count("\n") > _MAX_COMPARED_LINES:
        return "\n".join([f"@@ line {head + 1} @@", *_signed("-", old), *_signed("+", new)])
    before, after = _lines(old), _lines(new)
    groups = difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(2)
    shown = []
    for group in groups:
        shown.append(f"@@ line {head + group[0][1] + 1} @@")
        for deed, start, end, new_start, new_end in group:
            shown += [(" " if deed == "equal" else "-") + line for line in before[start:end]]
            shown += [f"+{line}" for line in after[new_start:new_end] if deed != "equal"]
    return "\n".join(shown) or "No line changes."


def _alike(one: str, other: str) -> int:
    """How many characters they begin with in common."""
    at, step = 0, 4096
    while at < len(one) and one[at : at + step] == other[at : at + step]:
        at += step
    rest = posixpath.commonprefix([one[at : at + step], other[at : at + step]])
    return min(at, len(one)) + len(rest)


def _signed(sign: str, text: str) -> list[str]:
    return [sign + text.removesuffix("\n").replace("\n", f"\n{sign}")] if text else []


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []
