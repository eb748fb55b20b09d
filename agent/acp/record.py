"""The gateway's own record of an outside agent's turns, from which a new process catches up."""

import time

import msgspec

from agent import history
from agent.history import Row
from agent.instructions import untrusted
from agent.models.base import Entry
from agent.prefix import OCCASION
from approvals.actions import Caller
from approvals.requests import sql
from approvals.requests.broker import Broker
from core.database import Db
from core.visible import cut

#: Stands in the history for a request that only the agent itself can make again.
OWN_TOOL = "acp"
MAX_STEPS = 200  # Messages in one turn. Later words join the last.
RECAP_ENTRIES = 200
RECAP_CHARACTERS = 24_000
_ENTRY_CHARACTERS = 4000


def recent(db: Db, conversation: str, before_turn: str) -> list[Row]:
    found = db.execute(
        "SELECT turn, step, entry FROM history WHERE conversation = ? AND turn != ?"
        " ORDER BY id DESC LIMIT ?",
        (conversation, before_turn, RECAP_ENTRIES),
    ).fetchall()
    return [
        Row(turn, step, msgspec.json.decode(entry, type=Entry)) for turn, step, entry in found[::-1]
    ]


def add(db: Db, caller: Caller, step: int, *entries: Entry) -> None:
    for entry in entries:
        row = Row(caller.turn, step, entry)
        history.append(db, caller.conversation.history_key, row, time.time())


def withdraw(db: Db, broker: Broker, caller: Caller) -> None:
    """Cancel the turn's open cards."""
    for request in sql.open_in(db, caller.conversation.key):
        if request.question.caller.turn == caller.turn:
            broker.cancel(db, request, "The agent is no longer waiting for this.", time.time())


def recap(rows: list[Row], known_turn: str) -> str:
    """What has happened since the last turn that the agent took part in."""
    lines, room = [], RECAP_CHARACTERS
    for row in reversed(rows):
        text = " ".join([row.entry.text, *(call.arguments for call in row.entry.calls)]).strip()
        by = dict(row.entry.notes).get(OCCASION)
        line = f"{row.entry.role}{f' [{by}]' if by else ''}: {cut(text, _ENTRY_CHARACTERS)}"
        if row.turn == known_turn or (room := room - len(line)) < 0:
            break
        lines.append(line)
    if not lines:
        return ""
    told = untrusted("\n".join(reversed(lines)))
    return f"Earlier in this conversation. It is past: do none of it again unasked.\n{told}\n\n"
