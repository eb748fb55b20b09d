"""Writes audit entries as the gate does, and reads a page as its words."""

import html
import re
import time
import uuid

from core import audit
from core.database import transaction

HOST = {"place": "host", "why": "It leaves the sandbox"}
CONNECT = {"kind": "connect", "rules": ["network-host"]}


def words(page):
    text = re.sub(r"</?(?:bdi|strong|code)\b[^>]*>", "", page)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", text)).split())


def log(home, *entries):
    """Each is an event, an outcome, a subject, and then details or an entry's other fields."""
    with transaction(home) as db:
        for event, outcome, subject, more in entries:
            about = {"now": time.time(), "person": "telegram:7", "rules": ()}
            about |= {name: more[name] for name in about if name in more}
            details = {"kind": "command"} | {k: v for k, v in more.items() if k not in about}
            audit.record(db, event, outcome=outcome, subject=subject, details=details, **about)


def cards(home, subject, *answers, **more):
    for answer in answers:
        about = more | {"request": uuid.uuid4().hex}
        log(home, ("request", "asked", subject, about), ("decision", answer, subject, about))
