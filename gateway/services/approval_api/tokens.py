"""Named tokens. One lets a program ask, never answer. Only its hash is stored."""

import hashlib
import re
import secrets
from typing import NamedTuple

from core import audit
from core.database import Db
from core.errors import GatehouseError

PREFIX = "gatehouse_"
_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,39}")
_COLUMNS = "SELECT id, name, created_at, used_at FROM tokens"


class Token(NamedTuple):
    id: str
    name: str
    created_at: float
    used_at: float | None


def create(db: Db, name: str, now: float) -> str:
    """Returns the secret, which cannot be had again."""
    if not _NAME.fullmatch(name):
        raise GatehouseError("A token's name is 1 to 40 lower-case letters, digits, _, . or -.")
    if named(db, name):
        raise GatehouseError(f"There is a token named {name}. Revoke it, or choose another name.")
    secret = PREFIX + secrets.token_hex(32)
    values = secrets.token_hex(4), name, _hash(secret), now
    db.execute("INSERT INTO tokens VALUES (?, ?, ?, ?, NULL)", values)
    audit.record(db, "token", now=now, subject=name, outcome="created")
    return secret


def revoke(db: Db, name: str, now: float) -> bool:
    if not db.execute("DELETE FROM tokens WHERE name = ?", (name,)).rowcount:
        return False
    audit.record(db, "token", now=now, subject=name, outcome="revoked")
    return True


def find(db: Db, secret: str) -> Token | None:
    return _one(db, "hash", _hash(secret))


def named(db: Db, name: str) -> Token | None:
    return _one(db, "name", name)


def get(db: Db, token_id: str) -> Token | None:
    return _one(db, "id", token_id)


def listing(db: Db) -> list[Token]:
    return [Token(*row) for row in db.execute(f"{_COLUMNS} ORDER BY name")]


def note_use(db: Db, token: Token, now: float) -> None:
    db.execute("UPDATE tokens SET used_at = ? WHERE id = ?", (now, token.id))


def _one(db: Db, column: str, value: str) -> Token | None:
    row = db.execute(f"{_COLUMNS} WHERE {column} = ?", (value,)).fetchone()
    return Token(*row) if row else None


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
