CREATE TABLE session_grants (
    id TEXT PRIMARY KEY,
    conversation TEXT NOT NULL,
    person TEXT NOT NULL,
    place TEXT NOT NULL,
    -- In the sandbox, one rule's key. On the host, one exact action in one directory.
    subject TEXT NOT NULL,
    kind TEXT NOT NULL,
    directory TEXT NOT NULL,
    rules TEXT NOT NULL,  -- JSON: the keys of the findings that the card showed.
    granted_by TEXT NOT NULL,
    granted_at REAL NOT NULL,
    used_at REAL,
    UNIQUE (conversation, place, subject, directory)
);

-- What is known of entries of `command_allowlist`. A row alone grants nothing.
CREATE TABLE allowlist_entries (
    entry TEXT PRIMARY KEY,
    state TEXT NOT NULL CHECK (state IN ('always', 'written', 'revoked')),
    place TEXT NOT NULL DEFAULT '',
    kind TEXT NOT NULL DEFAULT '',
    directory TEXT NOT NULL DEFAULT '',
    rules TEXT NOT NULL DEFAULT '[]',
    granted_by TEXT NOT NULL DEFAULT '',
    granted_at REAL,
    used_at REAL,
    forget_at REAL  -- Set once a revoked entry has left the file.
);
