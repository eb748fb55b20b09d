"""What must hold once the faults have stopped."""

import json
import re
from collections import Counter

from core import audit
from core.database import reading

_UNFINISHED = {
    "inbox": "event NOT NULL",
    "outbox": "reply NOT NULL",
    "requests": "state IN ('pending', 'approved')",
    "parts": "true",
    "background": "true",
    "open_runs": "true",
}


def unfinished(world):
    """The tables that still hold work."""
    return [t for t, rows in _UNFINISHED.items() if world.query(f"SELECT 1 FROM {t} WHERE {rows}")]


def copies(world):
    """How often each answer was shown."""
    texts = (message.text for chat in world.chats.values() for message in chat.messages)
    return Counter(tag for text in texts for tag in re.findall(r"answer (T\d+)\.", text))


def failures(world, record):
    """Each check that fails, with what it found."""
    notes, deeds, shown = record.notes.values(), record.deeds.values(), copies(world)
    unapproved = [d for d in deeds if d.answer and d.times and (d.early or not d.approved)]
    found = {
        "unanswered and unreported": _named(n for n in notes if not n.outcome),
        "given to the model twice": _named(n for n in notes if n.heard > 1),
        "repeated though not in flight": _named(
            n for n in notes if shown[n.tag] > 1 + n.errand.in_flight
        ),
        "ran without approval": _named(d for d in unapproved if d.ledger),
        "left without approval": _named(d for d in unapproved if not d.ledger),
        "ran twice": _named(d for d in deeds if d.times > 1),
        "files lost": [each.path.name for each in record.folders if not each.is_whole],
        "not closed once in the audit log": _unclosed(world, deeds),
        "the audit chain does not verify": _broken_chain(world),
        "work left unfinished": [
            *unfinished(world),
            *(f"{e.plan} by {e.chat.platform}:{e.user}" for e in record.errands if e.open),
        ],
    }
    return {check: cases for check, cases in found.items() if cases}


def _named(cases):
    return [
        f"{getattr(case, 'tag', '') or case.mark} "
        f"({case.errand.plan}, {case.errand.chat.platform}:{case.errand.user})"
        for case in cases
    ]


def _unclosed(world, deeds):
    """Goes by the marks that runs left as well as by the log, which may lack a run altogether."""
    closed, marks, allowed = Counter(), Counter(), []
    for id, event, outcome, subject, text in world.query(
        "SELECT id, event, outcome, subject, details FROM audit"
    ):
        details = json.loads(text)
        if event == "result":
            closed[details["decision"]] += 1
            marks.update(set(re.findall(r"deed\d+x", subject)))
        elif (event, outcome) == ("decision", "allowed") and details["kind"] != "connect":
            allowed.append(id)
    # A relayed call has an entry of its own, beside that of the command which made it.
    missing = (d for d in deeds if d.times and marks[d.mark] < 1 + (d.kind == "relayed call"))
    odd = sorted(id for id in {*allowed, *closed} if closed[id] != 1)
    return [*_named(missing), *(f"entry {id}" for id in odd)]


def _broken_chain(world):
    try:
        with reading(world.home) as db:
            audit.verify(db)
    except audit.Tampered as error:
        return [str(error)]
    return []
