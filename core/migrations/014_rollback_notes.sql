-- What the model has yet to be told about a rollback. It enters the history before the next turn.
CREATE TABLE rollback_notes (
    conversation TEXT NOT NULL,
    text TEXT NOT NULL,
    created_at REAL NOT NULL
);
CREATE INDEX rollback_notes_by_conversation ON rollback_notes (conversation);
