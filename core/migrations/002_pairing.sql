-- A request outlives its code by a day, for the rate limit and to say why the code is refused.
CREATE TABLE pairing_requests (
    id TEXT PRIMARY KEY,  -- Random, so it also salts the hash.
    platform TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    created_at REAL NOT NULL,
    code_hash TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('pending', 'approved', 'rejected', 'withdrawn'))
);

CREATE INDEX pairing_requests_by_age ON pairing_requests (platform, created_at);
CREATE INDEX pairing_requests_by_person ON pairing_requests (platform, user_id);

CREATE TABLE paired (
    platform TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    approved_at REAL NOT NULL,
    approved_by TEXT NOT NULL,
    owner INTEGER NOT NULL,
    welcomed INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (platform, user_id)
) WITHOUT ROWID;

CREATE INDEX paired_unwelcomed ON paired (approved_at) WHERE NOT welcomed;

-- Has its row once anyone has been paired, and keeps it, so that nobody inherits ownership.
CREATE TABLE pairing_begun (one INTEGER PRIMARY KEY CHECK (one = 1));

CREATE TABLE pairing_failures (
    platform TEXT PRIMARY KEY,
    failures INTEGER NOT NULL,
    locked_until REAL NOT NULL
);

CREATE TABLE pairing_declines (
    platform TEXT NOT NULL,
    user_id TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (platform, user_id)
) WITHOUT ROWID;
