CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    creator TEXT NOT NULL,
    state TEXT NOT NULL,
    due REAL,
    job BLOB NOT NULL  -- JSON. The other columns repeat parts of it, for searching.
);
CREATE INDEX jobs_due ON jobs (due) WHERE due IS NOT NULL;

-- What the gate refused to each job. A row with `granted_by` is that job's grant.
CREATE TABLE job_grants (
    id TEXT PRIMARY KEY,
    job TEXT NOT NULL,
    digest TEXT NOT NULL,
    action BLOB NOT NULL,
    why TEXT NOT NULL,
    grantable INTEGER NOT NULL,
    turn TEXT NOT NULL,  -- The latest that it was refused in.
    told INTEGER NOT NULL DEFAULT 0,
    granted_by TEXT NOT NULL DEFAULT '',
    granted_at REAL,
    used_at REAL,
    UNIQUE (job, digest)
);

-- Turns that nobody watches: a job's runs and a route's deliveries.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- Names a turn, so it is never used again.
    kind TEXT NOT NULL,
    source TEXT NOT NULL,  -- The job's id or the route's name.
    input TEXT NOT NULL,  -- Cleared at the end.
    outcome TEXT,  -- Null until the end.
    crashes INTEGER NOT NULL DEFAULT 0,
    queued_at REAL NOT NULL
);
CREATE INDEX runs_by_source ON runs (kind, source, id);
CREATE INDEX runs_open ON runs (kind, source, id) WHERE outcome IS NULL;

CREATE TABLE webhook_deliveries (
    route TEXT NOT NULL,
    key TEXT NOT NULL,
    keep_until REAL NOT NULL,
    PRIMARY KEY (route, key)
) WITHOUT ROWID;
CREATE INDEX webhook_deliveries_by_age ON webhook_deliveries (keep_until);
