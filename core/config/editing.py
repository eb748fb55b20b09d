"""Changing the two files. Each edit is checked by the real loader, then saved in one step.

These functions block, so call them from a thread. They raise ConfigError, and then the files
are as they were.
"""

import contextlib
import fcntl
import io
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec

from core import settings_text
from core.config import hermes, keys, layout, loading, spelling
from core.config.approvals import SavedEntry
from core.config.documents import MAX_FILE_BYTES, VARIABLE_NAME, Entry, escape, parse_yaml
from core.config.platforms import Platforms
from core.config.schema import Config
from core.config.values import allowlist_entry, is_list, list_items
from core.errors import ConfigError
from core.home import Home
from core.textfiles import write_atomically

LOCK_SECONDS = 20
_STARTERS = {"config.yaml": "starter.yaml", ".env": "starter.env"}

Environ = Mapping[str, str]
Item = str | SavedEntry
Rewrite = Callable[[Item], Item | None]


def create_home(home: Home) -> None:
    """Make the home, with a commented config.yaml and .env wherever one is missing."""
    with _locked(home):
        for path in (home.config, home.env):
            if not os.path.lexists(path):
                write_atomically(path, starter(path.name).encode())


def starter(name: str) -> str:
    """What `config.yaml` or `.env` holds in a new home."""
    return files("core.config").joinpath(_STARTERS[name]).read_text(encoding="utf-8")


def _texts(home: Home) -> loading.Texts:
    """A home that an edit begins is as new as one that a start begins."""
    texts = loading.read(home)
    return texts._replace(config=starter(home.config.name)) if texts.config is None else texts


def set_value(home: Home, dotted_key: str, value: Any, environ: Environ = os.environ) -> None:
    """Set a key to text, a number, a boolean, a list or a mapping. None means the default."""
    from core.config.rewriting import Document

    with _locked(home):
        texts = _texts(home)
        document = Document(texts.config or "")
        document.set(_locate(texts, dotted_key)[0], value)
        _save(home, home.config, document.text(), environ)


def add_to_list(home: Home, dotted_key: str, item: Item, environ: Environ = os.environ) -> bool:
    """Returns False if the item was there already."""
    return _edit_list(home, dotted_key, environ, lambda old: old, add=item)


def remove_from_list(
    home: Home, dotted_key: str, item: Item, environ: Environ = os.environ
) -> bool:
    """Returns False if config.yaml did not list the item."""
    return _edit_list(home, dotted_key, environ, lambda old: None if old == item else old)


def rewrite_allowlist(home: Home, change: Rewrite, environ: Environ = os.environ) -> bool:
    """Put what `change` returns in each entry's place. None removes the entry."""
    return _edit_list(home, "command_allowlist", environ, change)


def _edit_list(
    home: Home, dotted_key: str, environ: Environ, change: Rewrite, add: Item | None = None
) -> bool:
    from core.config.rewriting import Document

    with _locked(home):
        texts = _texts(home)
        path, entry = _locate(texts, dotted_key)
        key = resolve(dotted_key)
        if not ((kind := keys.find(key)) and is_list(kind)):
            raise ConfigError(f"`{dotted_key}` is not a list.")
        items = list_items(entry, key) if entry else []
        old = [_item(each, key) for each in items]
        changed = [change(each) for each in old]
        added = [] if add is None or add in changed else [add]
        if (new := [each for each in changed if each is not None] + added) == old:
            return False
        written = [
            each.unwrapped() if now == was else msgspec.to_builtins(now)
            for each, was, now in zip(items, old, changed, strict=True)
        ]
        document = Document(texts.config or "")
        pairs = zip((each.unwrapped() for each in items), written, strict=True)
        document.replace_items(path, [(was, now) for was, now in pairs if now not in (was, None)])
        document.set_items(path, [*filter(None, written), *msgspec.to_builtins(added)])
        text = document.text()
        saved = _locate(texts._replace(config=text), dotted_key)[1]
        if not saved or [_item(each, key) for each in list_items(saved, key)] != new:
            raise ConfigError(f"That item cannot be saved in `{dotted_key}` exactly as it is.")
        _save(home, home.config, text, environ)
        return True


def _item(entry: Entry, key: tuple[str, ...]) -> Item:
    fault = f"an item of `{'.'.join(key)}` is not text. Put it in single quotes."
    if not isinstance(entry.value, str) and key != ("command_allowlist",):
        raise entry.error(fault)
    try:
        return allowlist_entry(entry)
    except msgspec.ValidationError as error:
        raise entry.error(f"{fault} As a literal entry, it has this fault: {error}.") from None


def set_env(home: Home, name: str, value: str | None, environ: Environ = os.environ) -> None:
    """Set a variable in `.env`, exactly as given. None removes it."""
    from dotenv.parser import parse_stream

    if not VARIABLE_NAME.fullmatch(name):
        raise ConfigError("A variable's name has only letters, digits and underscores.")
    with _locked(home):
        pending = "" if value is None else f"{name}={_env_text(value)}"
        parts = []
        for binding in parse_stream(io.StringIO(loading.read(home).env or "")):
            written = binding.original.string
            if binding.key == name:
                line = written.lstrip()
                start = written[: len(written) - len(line)]
                export = "export " * line.startswith("export ")
                written = start + (f"{export}{pending}{_remark(line)}\n" if pending else "")
                pending = ""
            parts.append(written)
        text = "".join(parts)
        if pending:
            text += "\n" * (bool(text) and not text.endswith("\n")) + f"{pending}\n"
        _save(home, home.env, text, environ, expect=None if not value else (name, value))


def _env_text(value: str) -> str:
    if all(char.isascii() and (char.isalnum() or char in "_-+.,:/@=%") for char in value):
        return value
    escaped = value.replace("\\", "\\\\")
    if "\r" in value or "\n" in value:
        escaped = escaped.replace('"', '\\"').replace("\r", "\\r").replace("\n", "\\n")
        return f'"{escape(escaped)}"'
    return "'" + escaped.replace("'", "\\'") + "'"


def _remark(line: str) -> str:
    """The comment at the end of a variable's line."""
    found = re.match(
        r"""[^=]*=[ \t]*+(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.*?)([ \t]+#.*)?$""", line
    )
    return (found and found[1]) or ""


def replace_file(
    home: Home, path: Path, text: str, was: str | None, environ: Environ = os.environ
) -> None:
    """Save a whole edited file, unless someone else changed it since it read `was`."""
    with _locked(home):
        texts = loading.read(home)
        if (texts.env if path == home.env else texts.config) != was:
            raise ConfigError(f"{path} changed while you were editing it. Edit it again.")
        _save(home, path, text, environ)


def resolve(dotted_key: str) -> tuple[str, ...]:
    """A key's own path, from any of its spellings. Raises ConfigError with a suggestion."""
    parts = hermes.MOVED.get(dotted_key, dotted_key).split(".")
    if parts[:2] == ["gateway", "platforms"]:
        del parts[0]
    if parts[0] in Platforms.__struct_fields__ and keys.find(parts[:1]) is None:
        parts.insert(0, "platforms")
    own = [*parts[:-1], hermes.ALIASES.get(parts[-1], parts[-1])]
    candidates = [parts, own]
    if parts[0] == "platforms" and parts[2:3] == ["extra"] and len(parts) > 3:
        candidates[:0] = [[*path[:2], *path[3:]] for path in candidates]
    for path in candidates:
        if all(path) and keys.find(path):
            return tuple(path)
    known = [key for key, _ in keys.walk(keys.type_of(Config))]
    meant = spelling.closest(".".join(parts), known, 0.6)
    hint = f"Did you mean `{meant}`?" if meant else "`gatehouse config show --all` lists them."
    raise ConfigError(f"There is no key `{dotted_key[:100]}`. {hint}")


def _locate(texts: loading.Texts, dotted_key: str) -> tuple[tuple[str, ...], Entry | None]:
    """Where config.yaml has a key, or should get it, and its present value there."""
    key = resolve(dotted_key)
    top = layout.arrange(parse_yaml(texts.config or ""), [], [])
    aliases = [alias for alias, name in hermes.ALIASES.items() if name == key[-1]]
    for name in (key[-1], *(alias for alias in aliases if not keys.find((*key[:-1], alias)))):
        if (entry := layout.get(top, (*key[:-1], name))) and entry.path:
            return entry.path, entry
    if key[0] == "platforms" and (block := layout.get(top, key[:2])) and block.path:
        return (*block.path, *key[2:]), None
    return key, None


def _save(
    home: Home, path: Path, text: str, environ: Environ, expect: tuple[str, str] | None = None
) -> None:
    try:
        data = settings_text.encode(text)
        text = settings_text.decode(data)
    except ValueError:
        raise ConfigError(f"Nothing was saved: {path} can hold only text.") from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"Nothing was saved: {path} would exceed {MAX_FILE_BYTES:,} bytes.")
    if not text.strip():
        text = "# Nothing is set here.\n"  # A running gateway distrusts an empty file.
        data = text.encode()
    texts = loading.read(home)
    texts = texts._replace(env=text) if path == home.env else texts._replace(config=text)
    try:
        config = loading.build(home, texts, environ)
    except ConfigError as error:
        raise ConfigError(f"Nothing was saved: {error}") from None
    if expect and config.env.get(expect[0]) != expect[1]:
        raise ConfigError(f"Nothing was saved: .env cannot hold that value of {expect[0]}.")
    write_atomically(path, data)


@contextlib.contextmanager
def _locked(home: Home) -> Iterator[None]:
    """Locks the folder itself: that leaves no file behind for a root user to own."""
    try:
        home.create()
        folder = os.open(home.path, os.O_RDONLY)
        try:
            deadline = time.monotonic() + LOCK_SECONDS
            while not _try_lock(folder):
                if time.monotonic() > deadline:
                    raise ConfigError(f"Another program is editing {home.path}. Try again.")
                time.sleep(0.01)
            yield
        finally:
            os.close(folder)
    except OSError as error:
        raise ConfigError(
            f"Nothing was saved in {home.path}: {error.strerror}. Check its owner and free space."
        ) from None


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
