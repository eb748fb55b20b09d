CREATE TABLE conversations (
    key TEXT PRIMARY KEY,
    model TEXT NOT NULL DEFAULT '',
    summary TEXT NOT NULL DEFAULT '',
    summary_end INTEGER NOT NULL DEFAULT 0  -- The last entry that the summary stands for.
) WITHOUT ROWID;

CREATE TABLE history (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    turn TEXT NOT NULL,
    step INTEGER NOT NULL,  -- Model answers so far in this turn.
    entry BLOB NOT NULL,
    created_at REAL NOT NULL,
    images BLOB
);
CREATE INDEX history_by_conversation ON history (conversation, id);

CREATE TABLE usage (
    day TEXT NOT NULL,  -- UTC
    person TEXT NOT NULL,
    calls INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    PRIMARY KEY (day, person)
) WITHOUT ROWID;
