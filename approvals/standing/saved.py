"""`command_allowlist` and `allowed_hosts` with what `state.db` knows: who, when, and if revoked.

A command that Always saved says in the file what it covers. Older releases saved bare text, and
only its row said that it was literal. Such text is read through its row until `tidy` rewrites it.
"""

import asyncio
import hashlib
import json
import sqlite3
import time
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import structlog

from approvals.actions import Finding
from approvals.classifier.quorum import quorum_of
from core.config.approvals import SavedEntry
from core.config.schema import Config
from core.config.source import ConfigSource
from core.database import Db, reading, transaction
from core.errors import ConfigError
from core.home import Home
from core.store import Store

# A decision under way may still hold the config from before a removal, and must find the entry
# revoked. After this long its text is free to be written by hand again.
FORGET_SECONDS = 60
_LIVE_ROWS = "SELECT * FROM allowlist_entries WHERE (forget_at IS NULL OR forget_at > ?)"
HOSTS = "terminal.allowed_hosts"
Rows = dict[str, sqlite3.Row]


@dataclass(frozen=True)
class Listed:
    entry: str | SavedEntry  # Text is hand-written.
    key: str  # Of its row.
    row: sqlite3.Row | None

    @property
    def id(self) -> str:
        return entry_id(self.key)

    @property
    def text(self) -> str:
        return self.entry if isinstance(self.entry, str) else self.entry.literal

    @property
    def revoked(self) -> bool:
        return self.row is not None and self.row["state"] == "revoked"


def entry_id(key: str) -> str:
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:8]


def listed(db: Db | None, config: Config, now: float) -> list[Listed]:
    rows = _rows(db, now) if db and config.command_allowlist else {}
    return [_read(item, rows, config) for item in dict.fromkeys(config.command_allowlist)]


def host(db: Db | None, entry: str, now: float) -> Listed:
    """An entry of `allowed_hosts`. If Always saved it, its row says under which rule."""
    key, query = _host_key(entry), f"{_LIVE_ROWS} AND entry = ?"
    return Listed(entry, key, db.execute(query, (now, key)).fetchone() if db else None)


def hosts(db: Db | None, config: Config, now: float) -> list[Listed]:
    return [host(db, entry, now) for entry in dict.fromkeys(config.terminal.allowed_hosts)]


def record_hosts(
    db: Db, findings: Iterable[Finding], *, by: str, now: float, approvers: int
) -> None:
    """Commit this first, or the entries would pass for hand-written."""
    db.executemany(
        "REPLACE INTO allowlist_entries (entry, state, rules, granted_by, granted_at, approvers)"
        " VALUES (?, 'always', ?, ?, ?, ?)",
        [(_host_key(f.part), json.dumps([f.rule]), by, now, approvers) for f in findings],
    )


def record(db: Db, entry: SavedEntry, *, by: str, now: float) -> str:
    """Commit this first, then add the entry to the file. Returns its key."""
    db.execute(
        "REPLACE INTO allowlist_entries (entry, state, granted_by, granted_at)"
        " VALUES (?, 'always', ?, ?)",
        (_key(entry), by, now),
    )
    return _key(entry)


def recorded(db: Db, key: str, config: Config) -> SavedEntry:
    """The entry that has this key. An older release may have recorded it."""
    row = db.execute("SELECT * FROM allowlist_entries WHERE entry = ?", (key,)).fetchone()
    old = _saved_as_text(row, config)
    return old or msgspec.json.decode(key, type=SavedEntry)


def tidy(home: Home, config: Config, now: float) -> None:
    """Spell out the entries that were saved as text, and take out the revoked ones.

    Then the file means the same without `state.db`. It is replaced in one step, and means the
    same with `state.db` before and after, so a crash changes nothing. Blocks. Raises `ConfigError`.
    """
    from core.config.editing import remove_from_list, rewrite_allowlist

    with reading(home) as db:
        rows, revoked_hosts = _rows(db, now), _revoked_hosts(db, config, now)
    removed = [(now + FORGET_SECONDS, each.key) for each in revoked_hosts]
    for each in revoked_hosts:
        remove_from_list(home, HOSTS, each.entry)

    def rewrite(item: str | SavedEntry) -> str | SavedEntry | None:
        each = _read(item, rows, config)
        if (tidied := _tidied(each)) is None:
            removed.append((now + FORGET_SECONDS, each.key))
        return tidied

    rewrite_allowlist(home, rewrite)
    with transaction(home) as db:
        forget = "UPDATE allowlist_entries SET forget_at = ? WHERE entry = ? AND state = 'revoked'"
        db.executemany(forget, removed)


async def keep_tidy(store: Store, source: ConfigSource) -> None:
    """`tidy`, if there is anything to do. A file that cannot be edited stops nothing."""
    config, now = source.current, time.time()
    rows = store.peek(_rows, now) if config.command_allowlist else {}
    # Text with no row is hand-written, and stays as it is.
    recorded = (i for i in config.command_allowlist if not isinstance(i, str) or i in rows)
    untidy = any(_tidied(_read(item, rows, config)) != item for item in recorded)
    if untidy or store.peek(_revoked_hosts, config, now):
        try:
            await asyncio.to_thread(tidy, source.home, config, now)
        except ConfigError as error:
            text = "a list was not updated, so do not use config.yaml without state.db"
            structlog.get_logger().warning(text, error=str(error))


def _revoked_hosts(db: Db, config: Config, now: float) -> list[Listed]:
    return [each for each in hosts(db, config, now) if _tidied(each) is None]


def _host_key(entry: str) -> str:
    return json.dumps({"host": entry})


def _tidied(each: Listed) -> str | SavedEntry | None:
    # With `forget_at` it has been taken out once already, so someone has written it again.
    return None if each.revoked and each.row and not each.row["forget_at"] else each.entry


def _rows(db: Db, now: float) -> Rows:
    return {row["entry"]: row for row in db.execute(_LIVE_ROWS, (now,))}


def _read(item: str | SavedEntry, rows: Rows, config: Config) -> Listed:
    if isinstance(item, str):
        row = rows.get(item)
        return Listed(_saved_as_text(row, config) or item, item, row)
    key, row = _key(item), rows.get(item.literal)
    old = _saved_as_text(row, config)
    if key not in rows and old and (old.place, old.directory) == (item.place, item.directory):
        # The old row stays, so that an old copy of the file is still read rightly.
        return Listed(item, item.literal, row)
    return Listed(item, key, rows.get(key))


def _saved_as_text(row: sqlite3.Row | None, config: Config) -> SavedEntry | None:
    """Only the rows of older releases have a kind."""
    if row is None or not row["kind"]:
        return None
    fields = {name: row[name] for name in ("place", "directory", "kind")}
    rules = json.loads(row["rules"])
    approvers = quorum_of(rules, config.approvals)  # Nobody counted, and it held.
    fields |= {"literal": row["entry"], "rules": rules, "approvers": approvers}
    return msgspec.convert(fields, SavedEntry)


def _key(entry: SavedEntry) -> str:
    return msgspec.json.encode(msgspec.structs.asdict(entry)).decode()
