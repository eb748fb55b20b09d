"""How a turn is known to the checkpoints, and how the model hears of a rollback."""

import hashlib
import time
from functools import cache

from agent import history, sessions
from agent.history import Row
from agent.instructions import untrusted
from agent.models.base import Entry
from agent.tools.base import ToolContext
from approvals.actions import Caller, Undo
from approvals.classifier.policy import Assessment
from approvals.requests import sql
from core.database import Db
from core.people import history_key_of
from core.store import Store
from sandbox.backends import Backends
from sandbox.checkpoints.recording import Closing, Recording, about
from sandbox.checkpoints.reports import Rollback
from sandbox.checkpoints.spans import About

NOTE_SECONDS = 30 * 86400
NOTED_FILES = 30
_EARLIER_GAP = "Part of it ran without a checkpoint, before it was interrupted."


def recording(store: Store, backends: Backends, caller: Caller, request: str) -> Recording:
    """The turn's first entry must be in the history before anything is recorded."""

    @cache
    def described() -> About:
        # With its time, since a turn's name comes again in a home that was restored.
        began = store.peek(history.began_at, caller.conversation.history_key, caller.turn)
        name = f"{caller.conversation.key} {caller.turn} {began!r}"
        key = hashlib.sha256(name.encode()).hexdigest()[:24]
        return about(key, caller, backends.mask(caller.source or request))

    async def keep_gap(_: Closing) -> None:
        await store.write(sql.claim, _uncovered(caller.turn), time.time())

    folder = backends.local_folder(backends.workspace(caller.conversation, caller.role))
    earlier = store.peek(kept_gap, caller.turn)
    return Recording(backends.checkpoints, folder, described, keep_gap, earlier.gap)


def kept_gap(db: Db, turn: str) -> Closing:
    """What a turn that was cut off still has to say about work that no checkpoint covered."""
    return Closing(None, _EARLIER_GAP if sql.is_claimed(db, _uncovered(turn)) else "")


def _uncovered(turn: str) -> str:
    return f"{turn}/uncovered"


async def undo(
    store: Store, backends: Backends, context: ToolContext, recording: Recording, seen: Assessment
) -> Undo:
    """What was made before `/new` or `/resume` is no longer this conversation's."""
    since = store.peek(sessions.unbroken_since, context.caller.conversation.history_key)
    return await recording.undo(seen, backends.site(context.workspace), since or time.time())


def note_rollback(db: Db, done: Rollback, asked_in: str = "") -> None:
    """For the conversation that made the changes, and the one that took them back."""
    about = done.turn.about
    facts = f"That turn: {about.label}\nDone to reverse it:\n{done.restored.text(NOTED_FILES)}"
    if done.left.total:
        facts += f"\nLeft alone:\n{done.left.text(NOTED_FILES)}"
    text = (
        "[From the gateway] A person rolled back an earlier turn's changes to files. Read those "
        f"files again before you rely on them, and do not redo it unasked.\n{untrusted(facts)}"
    )
    histories = {history_key_of(key) for key in (about.conversation, asked_in) if key}
    for conversation in histories if done.restored.total else ():
        leave_note(db, conversation, text)


def leave_note(db: Db, conversation: str, text: str) -> None:
    """The model reads it before that conversation's next turn."""
    now = time.time()
    db.execute("DELETE FROM rollback_notes WHERE created_at < ?", (now - NOTE_SECONDS,))
    db.execute("INSERT INTO rollback_notes VALUES (?, ?, ?)", (conversation, text, now))


async def tell_of_rollbacks(store: Store, caller: Caller) -> None:
    """Between two turns is the only safe place in a history, so the notes wait until now."""
    key = caller.conversation.history_key

    def waiting(db: Db) -> list[str]:
        query = "SELECT text FROM rollback_notes WHERE conversation = ? ORDER BY rowid"
        notes = [text for (text,) in db.execute(query, (key,))]
        return notes if notes and history.last_turn(db, key) != caller.turn else []

    def tell(db: Db) -> None:
        for entry in (Entry("user", "\n\n".join(waiting(db))), Entry("assistant", "Noted.")):
            history.append(db, key, Row(f"before-{caller.turn}", 0, entry), time.time())
        db.execute("DELETE FROM rollback_notes WHERE conversation = ?", (key,))

    if store.peek(waiting):
        await store.write(tell)
