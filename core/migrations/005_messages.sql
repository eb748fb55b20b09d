CREATE TABLE inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- Names a turn, so it is never used again.
    platform TEXT NOT NULL,
    key TEXT NOT NULL,
    event BLOB,  -- Cleared once handled. The row stays, so that a repeat is recognised.
    repeats TEXT NOT NULL DEFAULT '',  -- The tool call that "Ask again" makes anew.
    received_at REAL NOT NULL,
    crashes INTEGER NOT NULL DEFAULT 0,
    UNIQUE (platform, key)
);
CREATE INDEX inbox_open ON inbox (id) WHERE event IS NOT NULL;

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tag TEXT UNIQUE,  -- Putting the same tag again revises the message.
    platform TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,
    thread_gone INTEGER NOT NULL DEFAULT 0,
    reply BLOB,  -- What it should say. Cleared once it does.
    revision INTEGER NOT NULL DEFAULT 0,
    shown TEXT NOT NULL DEFAULT '[]',  -- For each part sent: its message id and a digest.
    delivered_at REAL,  -- When the first revision to arrive whole went out.
    failure TEXT NOT NULL DEFAULT '',
    queued_at REAL NOT NULL
);
CREATE INDEX outbox_open ON outbox (platform, chat, thread, id) WHERE reply IS NOT NULL;

CREATE TABLE cards (
    message INTEGER PRIMARY KEY,  -- In the outbox.
    request TEXT NOT NULL,
    person TEXT NOT NULL,  -- Who may answer it. Empty on the requester's "waiting for" notice.
    may_always INTEGER NOT NULL,
    open INTEGER NOT NULL DEFAULT 1
);
CREATE INDEX cards_by_request ON cards (request);
CREATE INDEX cards_open ON cards (person) WHERE open;

CREATE TABLE adapter_state (
    platform TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (platform, key)
) WITHOUT ROWID;
