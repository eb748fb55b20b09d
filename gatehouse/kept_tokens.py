"""Tokens that gatehouse makes for its own commands, and keeps in the home."""

import time
from pathlib import Path

from core.database import transaction
from core.home import Home
from core.textfiles import write_atomically
from gateway.services.approval_api import tokens


def path_of(home: Home, name: str) -> Path:
    return home.path / "tokens" / name


def keep(home: Home, name: str) -> str:
    """The token of this name, made anew unless the kept one still works."""
    path = path_of(home, name)
    with transaction(home) as db:  # Also keeps two first uses from making one each.
        secret = path.read_text(errors="replace").strip() if path.exists() else ""
        if tokens.find(db, secret) is None:
            tokens.revoke(db, name, time.time())
            secret = tokens.create(db, name, time.time())
            store(home, name, secret)
    return secret


def store(home: Home, name: str, secret: str) -> None:
    path = path_of(home, name)
    home.create()
    if not path.parent.exists():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        home.hand_over(path.parent)
    write_atomically(path, secret.encode())


def discard(home: Home, name: str) -> None:
    with transaction(home) as db:
        tokens.revoke(db, name, time.time())
    path_of(home, name).unlink(missing_ok=True)
