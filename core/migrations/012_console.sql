-- Sign-in links that have not been used. The secret itself is never stored.
CREATE TABLE console_links (
    hash TEXT PRIMARY KEY,
    made_at REAL NOT NULL,
    made_by TEXT NOT NULL,
    approver TEXT NOT NULL  -- The account that its holder counts as in a quorum, or ''.
) WITHOUT ROWID;

-- The console's chat, as its page shows it.
CREATE TABLE console_messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL UNIQUE,  -- Rises with every change, so a page fetches only news.
    at REAL NOT NULL,
    from_person INTEGER NOT NULL,
    reply BLOB NOT NULL,
    event BLOB,  -- What the person said, until the gateway has committed it.
    file_name TEXT NOT NULL,
    file BLOB
);
