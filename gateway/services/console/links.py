"""One-time sign-in links. The secret follows a `#`, so it is in no request line or Referer."""

import hashlib
import os
import secrets
import time
from typing import NamedTuple

from core import audit
from core.config.gateway import GatewaySettings
from core.database import Db
from core.errors import GatehouseError
from core.store import Store
from gateway.services.console import address

LINK_SECONDS = 600


class Link(NamedTuple):
    made_at: float
    made_by: str
    approver: str


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def make(db: Db, base: str, now: float, *, by: str, approver: str = "") -> str:
    secret = secrets.token_urlsafe(32)
    db.execute("DELETE FROM console_links WHERE made_at <= ?", (now - LINK_SECONDS,))
    db.execute("INSERT INTO console_links VALUES (?, ?, ?, ?)", (digest(secret), now, by, approver))
    return f"{base}#sign-in={secret}"


async def offer(store: Store, settings: GatewaySettings, listening_at: str) -> str:
    """A line for the terminal. It holds no link if output is redirected, which is like a log."""
    if not (os.isatty(0) and os.isatty(1) and os.isatty(2)):
        return "Console: `gatehouse console` prints a sign-in link."
    try:
        base = address.base(settings, listening_at)
        link = await store.write(make, base, time.time(), by="terminal")
    except GatehouseError as error:
        return f"Console: {error}"
    return f"Console (one use, {LINK_SECONDS // 60} minutes): {link}"


def spend(db: Db, secret: str, now: float, *, not_before: float, person: str) -> Link | None:
    """None if it is unknown, used, too old, or from before this run of the gateway."""
    rows = db.execute(
        "DELETE FROM console_links WHERE hash = ? RETURNING made_at, made_by, approver",
        (digest(secret),),
    ).fetchall()
    link = Link(*rows[0]) if rows else None
    if link is None or not max(not_before, now - LINK_SECONDS) <= link.made_at <= now:
        return None
    details = {"link by": link.made_by} | ({"as": link.approver} if link.approver else {})
    audit.record(db, "console", now=now, person=person, outcome="signed in", details=details)
    return link
