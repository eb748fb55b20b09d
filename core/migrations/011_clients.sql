CREATE TABLE tokens (
    id TEXT PRIMARY KEY,  -- Never used again, so a new token does not inherit an old one's grants.
    name TEXT NOT NULL UNIQUE,
    hash TEXT NOT NULL UNIQUE,
    created_at REAL NOT NULL,
    used_at REAL
);

CREATE TABLE client_requests (
    id TEXT PRIMARY KEY,
    token TEXT NOT NULL,
    idempotency_key TEXT,
    digest TEXT NOT NULL,  -- Of what was asked, to catch a key that is used for something else.
    asked BLOB,  -- Cleared once decided.
    state TEXT NOT NULL,
    reason TEXT NOT NULL DEFAULT '',
    created_at REAL NOT NULL,
    decided_at REAL,
    UNIQUE (token, idempotency_key)
);
CREATE INDEX client_requests_pending ON client_requests (token) WHERE state = 'pending';
CREATE INDEX client_requests_by_age ON client_requests (decided_at);
