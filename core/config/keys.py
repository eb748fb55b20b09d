"""What the schema says about keys: their types, their values, and which ones hold secrets."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct, inspect

from core.config.platforms import PlatformSettings
from core.config.schema import NOT_KEYS, Config

type_of = cache(inspect.type_info)

_SECRET_NAME = re.compile(
    r"(?:^|[_.-])(?:api_?keys?|key|token|secret|passw(?:or)?d|pass(?:phrase)?|pwd|pat|dsn"
    r"|credentials?|authorization|auth|cookie|client_state)(?:[_-]?\d+)?$"
    r"|(?:password|secret|token)$",
    re.IGNORECASE,
)
_NOT_SECRET_NAME = re.compile(r"(?:ssh|public|gpg)_key$|^pwd$", re.IGNORECASE)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NOT_SECRET_NAME.search(name)


def choices(kind: inspect.Type) -> Sequence[inspect.Type]:
    """The members of a union, or else the type itself, without annotations."""
    if isinstance(kind, inspect.Metadata):
        return choices(kind.type)
    if isinstance(kind, inspect.UnionType):
        return [choice for member in kind.types for choice in choices(member)]
    return [kind]


def fields(kind: inspect.Type) -> dict[str, inspect.Field]:
    """A section's keys. Empty for a type that is not a section."""
    for choice in choices(kind):
        if isinstance(choice, inspect.StructType):
            hidden = NOT_KEYS if choice.cls is Config else ()
            return {f.encode_name: f for f in choice.fields if f.name not in hidden}
    return {}


def find(path: Sequence[str]) -> inspect.Type | None:
    """The type of a key, or None if there is no such key."""
    kind: inspect.Type = type_of(Config)
    for index, name in enumerate(path):
        named = [c for c in choices(kind) if isinstance(c, inspect.DictType)]
        if name in (known := fields(kind)):
            kind = known[name].type
        elif named:
            kind = named[0].value_type
        elif index == 1 and path[0] == "platforms":
            kind = type_of(PlatformSettings)
        elif not isinstance(kind, inspect.AnyType):
            return None
    return kind


def walk(kind: inspect.Type, prefix: str = "") -> Iterator[tuple[str, inspect.Field]]:
    """Every key below a section that is not a section itself, with its dotted name."""
    for name, field in fields(kind).items():
        if fields(field.type):
            yield from walk(field.type, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def _holds_sections(value: object) -> bool:
    return isinstance(value, tuple) and bool(value) and isinstance(value[0], Struct)


def flatten(config: Config) -> dict[str, Any]:
    """Dotted key -> value. A list of plain values is one value."""
    flat: dict[str, Any] = {}

    def visit(key: str, value: Any) -> None:
        if isinstance(value, Struct):
            for name, field in fields(type_of(type(value))).items():
                visit(f"{key}.{name}" if key else name, getattr(value, field.name))
        elif isinstance(value, dict) and value:
            for name, item in value.items():
                visit(f"{key}.{name}", item)
        elif key not in ("command_allowlist", "terminal.relays") and _holds_sections(value):
            visit(key, dict(enumerate(value)))
        else:
            value = msgspec.to_builtins(value)
            flat[key] = list(value) if isinstance(value, tuple) else value

    visit("", config)
    for name, platform in config.other_platforms.items():
        visit(f"platforms.{name}", platform)
    return flat
