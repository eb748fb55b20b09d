"""The two file formats, read into entries that keep their text as written and their line."""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import yaml

from core.errors import ConfigError
from core.settings_text import NOT_UTF8, UNKNOWN_BYTE, unknown_line

MAX_FILE_BYTES = 1 << 20
MAX_VALUES = 50_000  # With aliases expanded.
MAX_DEPTH = 32
MAX_VALUE_CHARS = 1 << 17  # With variables expanded.

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_REFERENCE = re.compile(r"\$(\$?)\{(?:env:)?([A-Za-z_]\w*+)(?::-([^{}]*+))?\}")
_FALSE_SPACE = re.compile(r"(?:^-?|:)[\xa0\u2007\u202f\u3000]")  # Pasted from a web page.
_QUOTE_IT = "Put the value in single quotes"


@dataclass(frozen=True, slots=True)
class Entry:
    """One value. Scalars stay text until the schema says what they are, so `007` survives."""

    value: "str | list[Entry] | dict[str, Entry]"
    where: str  # Such as `config.yaml:12` or `.env:3 (NAME)`.
    path: tuple[str, ...] = ()  # Its keys as config.yaml spells them; empty for a variable.
    plain: bool = False  # Written without quotes.

    @property
    def blank(self) -> bool:
        return self.value == "" or (self.plain and self.value in ("~", "null", "Null", "NULL"))

    def unwrapped(self) -> object:
        if isinstance(self.value, dict):
            return {name: entry.unwrapped() for name, entry in self.value.items()}
        if isinstance(self.value, list):
            return [entry.unwrapped() for entry in self.value]
        return self.value

    def error(self, text: str) -> ConfigError:
        return ConfigError(f"{self.where}: {text}")


def parse_yaml(text: str) -> Entry:
    """The top mapping of config.yaml. Raises ConfigError."""
    top = _YamlReader(text, "").read()
    if top.blank:
        return Entry({}, top.where)
    if not isinstance(top.value, dict):
        raise top.error("expected `key: value` lines, with a space after each colon.")
    return top


def parse_inline(entry: Entry) -> Entry:
    """A list or mapping that was written inside a string, such as `'["a", "b"]'`."""
    return _YamlReader(str(entry.value), entry.where).read()


class _YamlReader:
    """Builds entries from parser events, so that limits apply before anything is expanded."""

    def __init__(self, text: str, inside: str) -> None:
        self._written = text
        self._text, self._unknown_bytes = UNKNOWN_BYTE.subn("\ufffd", text)  # Or none would parse.
        self._inside = inside
        self._events: Iterator[yaml.Event] = iter(())
        self._anchors: dict[str, tuple[Entry, int]] = {}
        self._count = 0

    def read(self) -> Entry:
        top = Entry("", self._where(0))
        try:
            self._events = yaml.parse(self._text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
            for event in self._events:
                if isinstance(event, yaml.NodeEvent):
                    document = self._node(event, (), 0)
                    if not top.blank and not document.blank:
                        raise document.error("a second document starts here. Remove the `---`.")
                    top = document if top.blank else top
        except yaml.MarkedYAMLError as error:
            raise self._explain(error) from None
        except yaml.reader.ReaderError as error:
            line = self._text.count("\n", 0, max(0, self._text.find(chr(error.character))))
            raise ConfigError(
                f"{self._where(line)}: holds the control character U+{error.character:04X}. "
                "Remove it."
            ) from None
        return top

    def _where(self, index: int) -> str:
        return self._inside or f"config.yaml:{index + 1}"

    def _explain(self, error: yaml.MarkedYAMLError) -> ConfigError:
        """Never quotes the line, which may hold a secret."""
        lines = self._text.rstrip("\n").split("\n")
        mark = error.problem_mark
        if error.context_mark and "block" not in (error.context or ""):
            mark = error.context_mark  # Where the unclosed quote or bracket began.
        index = min(mark.line if mark else 0, len(lines) - 1)
        if "\t" in lines[index][: len(lines[index]) - len(lines[index].lstrip())]:
            fix = "Indent with spaces, not tabs"
        elif "escape" in (error.problem or ""):
            fix = "Use single quotes, in which a backslash is only a backslash"
        else:
            fix = (
                "Check the indentation, brackets and quotes. A value that starts with "
                "* & ! @ % or holds `: ` needs single quotes"
            )
        return ConfigError(f"{self._where(index)}: not valid YAML ({error.problem}). {fix}.")

    def _node(self, event: yaml.Event, path: tuple[str, ...], depth: int, where: str = "") -> Entry:
        assert isinstance(event, yaml.NodeEvent)
        here = Entry("", where or self._where(event.start_mark.line if event.start_mark else 0))
        before = self._count
        if depth > MAX_DEPTH:
            raise here.error(f"nested more than {MAX_DEPTH} deep. Flatten it.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise here.error(f"a leading * names a YAML anchor that is not set. {_QUOTE_IT}.")
            entry, size = self._anchors[event.anchor]
            self._spend(size, here)
            return Entry(entry.value, here.where, path, entry.plain)
        tag = getattr(event, "tag", None)
        if tag and not re.fullmatch(r"tag:yaml.org,2002:(str|int|float|bool|null|seq|map)", tag):
            raise here.error(f"a leading ! makes a YAML tag, which is not supported. {_QUOTE_IT}.")
        self._spend(1, here)
        if isinstance(event, yaml.ScalarEvent):
            if self._unknown_bytes and "\ufffd" in event.value:
                raise self._not_utf8(event)
            self._spend(len(event.value) // 100, here)
            plain = not event.style and tag != "tag:yaml.org,2002:str"
            if plain and _FALSE_SPACE.search(event.value):
                raise here.error("a no-break space stands where YAML needs a plain one. Retype it.")
            entry = Entry(event.value, here.where, path, plain)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = [self._node(item, path, depth + 1) for item in self._children()]
            entry = Entry(items, here.where, path)
        else:
            entry = Entry(self._mapping(path, depth + 1), here.where, path)
        if event.anchor:
            self._anchors[event.anchor] = entry, self._count - before
        return entry

    def _not_utf8(self, event: yaml.ScalarEvent) -> ConfigError:
        first = event.start_mark.line if event.start_mark else 0
        below = unknown_line(self._written.split("\n", first)[-1])
        return ConfigError(f"{self._where(first + max(0, below - 1))}: {NOT_UTF8}")

    def _children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, path: tuple[str, ...], depth: int) -> dict[str, Entry]:
        own: dict[str, Entry] = {}
        for event in self._children():
            key = self._node(event, path, depth)
            if not isinstance(key.value, str):
                raise key.error(f"a key must be a word. {_QUOTE_IT}.")
            if key.value in own:
                raise key.error(
                    f"`{'.'.join((*path, key.value))}` is set twice, here and at "
                    f"{own[key.value].where}. Merge the two."
                )
            own[key.value] = self._node(next(self._events), (*path, key.value), depth, key.where)
        if merged := own.pop("<<", None):
            for source in merged.value if isinstance(merged.value, list) else [merged]:
                if not isinstance(source.value, dict):
                    raise merged.error("`<<` takes a mapping, such as `<<: *anchor`.")
                for name, entry in source.value.items():
                    own.setdefault(
                        name, Entry(entry.value, entry.where, (*path, name), entry.plain)
                    )
        return own

    def _spend(self, values: int, here: Entry) -> None:
        self._count += values
        if self._count > MAX_VALUES:
            raise here.error(f"more than {MAX_VALUES:,} values, aliases included. Remove some.")


def check_env_encoding(text: str) -> None:
    """Raises ConfigError for a byte that is not UTF-8, unless it is in a comment."""
    from dotenv.parser import parse_stream

    for each in parse_stream(io.StringIO(text)) if unknown_line(text) else ():
        if unknown_line(each.original.string if each.error else f"{each.key}={each.value}"):
            line = each.original.line + unknown_line(each.original.string) - 1
            raise ConfigError(f".env:{line}: {NOT_UTF8}")


def parse_env(text: str, environ: Mapping[str, str], warnings: list[str]) -> dict[str, Entry]:
    """The variables of `.env`. Raises ConfigError, which never quotes a value."""
    from dotenv.parser import parse_stream

    check_env_encoding(text)
    entries: dict[str, Entry] = {}
    known = dict(environ)
    size = 0
    for binding in parse_stream(io.StringIO(text)):
        written = binding.original.string
        line = binding.original.line + written[: len(written) - len(written.lstrip())].count("\n")
        name = binding.key
        if name is None and not binding.error:
            continue
        if name is None or binding.value is None or not VARIABLE_NAME.fullmatch(name):
            raise ConfigError(
                f".env:{line}: expected NAME=value. Close any quote, put one pair of quotes "
                "round the whole value, or start the line with # to make it a comment."
            )
        entry = Entry(binding.value, f".env:{line} ({name})")
        if binding.value.startswith(("“", "‘", "„")):
            raise entry.error("the value is in curly quotes. Use straight ones, or none.")
        if not written.partition("=")[2].lstrip().startswith("'"):
            entry = Entry(expand(entry, known), entry.where)
        if name in entries and entries[name].value not in ("", entry.value):
            warnings.append(f"{entry.where} replaces {entries[name].where}. Remove one of them.")
        entries[name] = entry
        known[name] = str(entry.value)
        size += len(entry.value)
        if size > MAX_FILE_BYTES:
            raise entry.error(f"the values expand to over {MAX_FILE_BYTES:,} characters.")
    return entries


def escape(text: str) -> str:
    """What `expand` turns back into this very text."""
    return _REFERENCE.sub(r"$\g<0>", text)


def expand(entry: Entry, env: Mapping[str, str]) -> str:
    """Fill in `${NAME}` and `${NAME:-default}`. `$${NAME}` stays as `${NAME}`."""
    size = 0

    def fill(found: re.Match[str]) -> str:
        nonlocal size
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        if name not in env and default is None:
            raise entry.error(
                f"${{{name}}} is not set. Set {name} in .env, or write ${{{name}:-}} if it may "
                f"be empty, or $${{{name}}} to mean that very text."
            )
        value = env.get(name) or default or ""
        size += len(value)
        if size > MAX_VALUE_CHARS:
            raise entry.error(f"expands to over {MAX_VALUE_CHARS:,} characters. Shorten it.")
        return value

    return _REFERENCE.sub(fill, str(entry.value))
