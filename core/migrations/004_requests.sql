CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    call TEXT NOT NULL UNIQUE,  -- The same when a turn is resumed, so it finds its request again.
    turn TEXT NOT NULL,
    conversation TEXT NOT NULL,
    requester TEXT NOT NULL,
    question BLOB NOT NULL,
    state TEXT NOT NULL,
    created_at REAL NOT NULL,
    deadline REAL NOT NULL,
    due REAL NOT NULL,  -- The reminder and, once that is out, the deadline.
    decided_at REAL NOT NULL DEFAULT 0,
    decided_by TEXT NOT NULL DEFAULT '',
    choice TEXT,
    reason TEXT NOT NULL DEFAULT '',
    entry TEXT NOT NULL DEFAULT ''
);
CREATE INDEX requests_by_turn ON requests (turn);
CREATE INDEX requests_due ON requests (due) WHERE state = 'pending';
CREATE INDEX requests_by_age ON requests (created_at) WHERE state = 'pending';
CREATE INDEX requests_open ON requests (conversation) WHERE state IN ('pending', 'approved');

CREATE TABLE votes (
    request TEXT NOT NULL,
    approver TEXT NOT NULL,  -- One person, however many accounts they have.
    account TEXT NOT NULL,
    label TEXT NOT NULL,
    choice TEXT NOT NULL,
    PRIMARY KEY (request, approver)
) WITHOUT ROWID;

-- A row is committed before its call runs, whoever allowed it.
CREATE TABLE claims (call TEXT PRIMARY KEY, claimed_at REAL NOT NULL) WITHOUT ROWID;
