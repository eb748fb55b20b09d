"""Turning entries into settings, led by the schema's types."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
from msgspec import inspect

from core import units
from core.config import hermes, keys, spelling
from core.config.approvals import SavedEntry
from core.config.documents import MAX_DEPTH, Entry, expand, parse_inline
from core.errors import ConfigError

Path = tuple[str, ...]

#: These hold shell text, in which `${NAME}`, commas and spaces mean themselves.
SHELL_TEXT = {("command_allowlist",), *(("approvals", key) for key in ("deny", "ask", "rules"))}
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
_LISTS = (inspect.VarTupleType, inspect.ListType, inspect.FrozenSetType, inspect.SetType)
_MAPPINGS = (inspect.StructType, inspect.DictType)


def is_shell_text(path: Path) -> bool:
    return path[:1] in SHELL_TEXT or path[:2] in SHELL_TEXT


def is_list(kind: inspect.Type) -> bool:
    return any(isinstance(choice, _LISTS) for choice in keys.choices(kind))


def describe(kind: inspect.Type, key: str = "") -> str:
    """What a type accepts, for errors and for the manual. The key says a number's unit."""
    match kind:
        case inspect.UnionType() | inspect.Metadata():
            members = [c for c in keys.choices(kind) if not isinstance(c, inspect.NoneType)]
            return " or ".join(describe(member, key) for member in members)
        case inspect.LiteralType():
            return "one of " * (len(kind.values) > 1) + ", ".join(map(str, kind.values))
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType() | inspect.FloatType():
            bounds = {"over": kind.gt, "from": kind.ge, "under": kind.lt, "up to": kind.le}
            limits = [
                f" {word} {limit:.15g}" for word, limit in bounds.items() if limit is not None
            ]
            whole = "whole " if isinstance(kind, inspect.IntType) else ""
            unit = units.of_key(key)
            return f"a {whole}number{unit and f' of {unit}'}{''.join(limits)}"
    if isinstance(kind, _LISTS):
        return "a list"
    return "a mapping" if isinstance(kind, _MAPPINGS) else "text"


def list_items(entry: Entry, path: Path) -> list[Entry]:
    """The items of a list, of a list inside a string, or of a comma-separated string."""
    if entry.blank:
        return []
    if isinstance(entry.value, str) and entry.value.lstrip().startswith("["):
        entry = parse_inline(entry)
    if isinstance(entry.value, list):
        return [item for item in entry.value if not item.blank]
    if isinstance(entry.value, dict) or is_shell_text(path) or path[-1].endswith("args"):
        raise entry.error(
            f"`{'.'.join(path)}` must be a list. Put each item on its own line, as `- 'item'`."
        )
    parts = (part.strip() for part in re.split(r"[,\n]", entry.value))
    return [replace(entry, value=part, plain=False) for part in parts if part]


@dataclass
class Converter:
    env: Mapping[str, str]
    warnings: list[str]
    ignored: list[str]
    sources: dict[str, str] = field(default_factory=dict)

    def convert(self, entry: Entry, kind: inspect.Type, path: Path) -> Any:
        """Raises ConfigError. Returns NODEFAULT for a blank that leaves the default in force."""
        if len(path) > MAX_DEPTH:
            raise entry.error(f"nested more than {MAX_DEPTH} deep. Flatten it.")
        if path == ("command_allowlist",):
            return self._allowlist(entry, path)
        if isinstance(entry.value, str) and entry.path and not is_shell_text(path):
            text = expand(entry, self.env)
            entry = Entry(text, entry.where, (), entry.plain and text == entry.value)
        if entry.blank and not isinstance(kind, inspect.AnyType):
            return msgspec.NODEFAULT
        self.sources[".".join(path)] = entry.where
        options = keys.choices(kind)
        # Text fits anything, so it is tried last.
        for option in sorted(options, key=lambda option: isinstance(option, inspect.StrType)):
            if len(options) > 1 and isinstance(entry.value, str) and self._skips(option, options):
                continue
            value = self._as(entry, option, path)
            if value is msgspec.NODEFAULT:
                continue
            optional = any(isinstance(other, inspect.NoneType) for other in options)
            if optional and isinstance(value, msgspec.Struct) and _all_defaults(value):
                return None  # Hermes writes out the sections that nobody has set.
            return value
        raise entry.error(self._mismatch(entry, kind, path))

    @staticmethod
    def _skips(option: inspect.Type, options: Any) -> bool:
        """Where a key takes text or a list, text is not split."""
        return isinstance(option, _LISTS) and any(isinstance(o, inspect.StrType) for o in options)

    def _mismatch(self, entry: Entry, kind: inspect.Type, path: Path) -> str:
        text = f"`{'.'.join(path)}` must be {describe(kind, path[-1])}"
        if not isinstance(entry.value, str):
            quote = " If it is meant as text, put it in single quotes." * (describe(kind) == "text")
            return f"{text}, not a {'list' if isinstance(entry.value, list) else 'mapping'}.{quote}"
        for option in keys.choices(kind):
            if isinstance(option, _MAPPINGS):
                return f"{text}: indented `key: value` lines, with a space after each colon."
            if isinstance(option, inspect.LiteralType) and (
                meant := spelling.closest(entry.value, map(str, option.values), 0.6)
            ):
                return f"{text}. Did you mean `{meant}`?"
            if isinstance(option, inspect.IntType | inspect.FloatType):
                unit = units.of_key(path[-1])
                if _number(units.bare(entry.value, unit), option) is not msgspec.NODEFAULT:
                    return f"{text}.{units.advice(entry.value, unit)}"
        return f"{text}."

    def _as(self, entry: Entry, kind: inspect.Type, path: Path) -> Any:
        """The value as one type, or NODEFAULT if it is not of that type."""
        value = entry.value
        if isinstance(kind, inspect.AnyType):
            return self._untyped(entry, path)
        if isinstance(kind, _LISTS):
            if isinstance(value, dict):
                return msgspec.NODEFAULT
            if isinstance(value, str) and value.lstrip()[:1] == "[" and is_shell_text(path):
                raise entry.error(f"`{'.'.join(path)}` is a list in quotes. Remove the outer ones.")
            items = [
                self.convert(item, kind.item_type, (*path, str(index)))
                for index, item in enumerate(list_items(entry, path))
            ]
            build = {inspect.VarTupleType: tuple, inspect.ListType: list}.get(type(kind), frozenset)
            return build(item for item in items if item is not msgspec.NODEFAULT)
        if isinstance(kind, _MAPPINGS):
            if isinstance(value, str) and value.lstrip().startswith("{"):
                value = parse_inline(entry).value
            elif isinstance(value, str) and "default" in keys.fields(kind):
                value = {"default": entry}  # `model: name`
            if not isinstance(value, dict):
                return (
                    {} if value == [] and isinstance(kind, inspect.DictType) else msgspec.NODEFAULT
                )
            if isinstance(kind, inspect.StructType):
                return self._section(entry, value, kind, path)
            pairs = ((k, self.convert(v, kind.value_type, (*path, k))) for k, v in value.items())
            is_text = isinstance(kind.value_type, inspect.StrType)
            return {
                name: "" if item is msgspec.NODEFAULT else item
                for name, item in pairs
                if is_text or item is not msgspec.NODEFAULT
            }
        return (
            self._scalar(entry, value, kind, path) if isinstance(value, str) else msgspec.NODEFAULT
        )

    def _scalar(self, entry: Entry, text: str, kind: inspect.Type, path: Path) -> Any:
        word = text.strip().lower()
        match kind:
            case inspect.StrType():
                if kind.pattern and not re.search(kind.pattern, text):
                    raise entry.error(f"`{'.'.join(path)}` must match {kind.pattern}.")
                return text
            case inspect.BoolType():
                return _BOOLEANS.get(word, msgspec.NODEFAULT)
            case inspect.LiteralType():
                allowed = {str(value).lower(): value for value in kind.values}
                if word in allowed:
                    return allowed[word]
                meant = hermes.SYNONYMS.get(path[-1], {}).get(word)
                if meant == "approve":
                    # Hermes reads a bare `off` or `yes` as a boolean, and then denies.
                    meant = "deny" if entry.plain and word in _BOOLEANS else meant
                    self.warnings.append(
                        f"{entry.where}: `{path[-1]}: {word}` means {meant}, as in Hermes. "
                        "Write `approve` or `deny`."
                    )
                return allowed.get(
                    meant or ("off" if _BOOLEANS.get(word) is False else ""), msgspec.NODEFAULT
                )
            case inspect.IntType() | inspect.FloatType():
                return _number(word, kind)
        return msgspec.NODEFAULT

    def _section(
        self, entry: Entry, given: dict[str, Entry], kind: inspect.StructType, path: Path
    ) -> Any:
        known = keys.fields(kind)
        values: dict[str, Any] = {}
        for name, item in with_aliases(given, known).items():
            if name not in known:
                spelling.check_unknown((*path, name), item, known)
                self.ignored.append(".".join(item.path or (*path, name)))
            elif (value := self.convert(item, known[name].type, (*path, name))) is not (
                msgspec.NODEFAULT
            ):
                values[known[name].name] = value
        for name, wanted in known.items():
            if wanted.required and wanted.name not in values:
                raise entry.error(f"`{'.'.join(path)}` needs `{name}`. Add it.")
        try:
            return kind.cls(**values)
        except ValueError as error:  # From a section's own `__post_init__`.
            raise entry.error(f"`{'.'.join(path)}`: {error}") from None

    def _untyped(self, entry: Entry, path: Path) -> Any:
        value, anything = entry.value, inspect.AnyType()
        if isinstance(value, dict):
            return {name: self.convert(v, anything, (*path, name)) for name, v in value.items()}
        if isinstance(value, list):
            return [self.convert(v, anything, (*path, str(n))) for n, v in enumerate(value)]
        if not entry.plain:
            return value
        if entry.blank:
            return None
        if re.fullmatch(r"0|-?[1-9][0-9]{0,30}", value):
            return int(value)
        if re.fullmatch(r"-?[0-9]+\.[0-9]+", value) and str(float(value)) == value:
            return float(value)
        return _BOOLEANS.get(value.lower(), value)

    def _allowlist(self, entry: Entry, path: Path) -> tuple[str | SavedEntry, ...]:
        """A fault here grants nothing, so it need not stop the gateway."""
        self.sources[path[0]] = entry.where
        fix = "Save it as a list of quoted commands with `gatehouse config edit`."
        malformed = "`command_allowlist` is malformed and grants nothing."
        try:
            items = list_items(entry, path)
        except ConfigError:
            self.warnings.append(f"{entry.where}: {malformed} {fix}")
            return ()
        found = []
        for item in items:
            try:
                found.append(allowlist_entry(item))
            except msgspec.ValidationError as error:
                if isinstance(item.value, dict) and {"literal", "place"} & set(item.value):
                    fix = f"Correct or remove this literal entry: {error}."
                self.warnings.append(f"{item.where}: {malformed} {fix}")
                return ()
        if items and isinstance(entry.value, str):
            self.warnings.append(f"{entry.where}: `command_allowlist` is a list in quotes. {fix}")
        return tuple(found)


def allowlist_entry(item: Entry) -> str | SavedEntry:
    """Raises `msgspec.ValidationError`."""
    if isinstance(item.value, str):
        return item.value
    return msgspec.convert(item.unwrapped(), SavedEntry, strict=False)


def with_aliases(given: dict[str, Entry], known: Mapping[str, object]) -> dict[str, Entry]:
    """The same entries under the schema's own names."""
    renamed: dict[str, Entry] = {}
    for name, entry in given.items():
        if name not in known and hermes.ALIASES.get(name) in known:
            name = hermes.ALIASES[name]
        other = renamed.get(name)
        if other and not other.blank and not entry.blank and other.value != entry.value:
            raise entry.error(
                f"`{entry.path[-1] if entry.path else name}` is another name for the key at "
                f"{other.where}. Keep one of them."
            )
        if not other or other.blank:
            renamed[name] = entry
    return renamed


def _all_defaults(section: msgspec.Struct) -> bool:
    known = keys.fields(keys.type_of(type(section))).values()
    return not any(key.required for key in known) and section == type(section)()


def _number(word: str, kind: inspect.IntType | inspect.FloatType) -> Any:
    if not re.fullmatch(
        r"[-+]?[0-9]{1,20}(_[0-9]{3}){0,6}(\.[0-9]{1,20})?(e[-+]?[0-9]{1,2})?", word
    ):
        return msgspec.NODEFAULT
    number = float(word)
    fits = (
        (kind.gt is None or number > kind.gt)
        and (kind.ge is None or number >= kind.ge)
        and (kind.lt is None or number < kind.lt)
        and (kind.le is None or number <= kind.le)
        and (isinstance(kind, inspect.FloatType) or number == math.floor(number))
    )
    if not fits:
        return msgspec.NODEFAULT
    if word.lstrip("+-").isdigit():
        return int(word)
    return int(number) if number.is_integer() else number
