CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    event TEXT NOT NULL,
    person TEXT NOT NULL,
    outcome TEXT NOT NULL,
    conversation TEXT NOT NULL,
    subject TEXT NOT NULL,
    rules TEXT NOT NULL,    -- A JSON list.
    details TEXT NOT NULL,  -- A JSON object.
    hash TEXT NOT NULL
);

-- Each index also holds the filters after it, so a search that matches nothing reads no row.
CREATE INDEX audit_by_person ON audit (person, id, outcome, event, at);
CREATE INDEX audit_by_outcome ON audit (outcome, id, event, at);
CREATE INDEX audit_by_event ON audit (event, id, at);

-- The end of the chain, kept apart from it so that a cut-off tail shows.
CREATE TABLE audit_head (
    one INTEGER PRIMARY KEY CHECK (one = 1),
    id INTEGER NOT NULL,
    hash TEXT NOT NULL
);

-- The rest is derived from `audit`. A day is a count of UTC days since 1970.
CREATE TABLE audit_rules (
    rule TEXT NOT NULL,
    id INTEGER NOT NULL,
    at REAL NOT NULL,
    event TEXT NOT NULL,
    person TEXT NOT NULL,
    outcome TEXT NOT NULL,
    PRIMARY KEY (rule, id)
) WITHOUT ROWID;

CREATE TABLE audit_days (
    day INTEGER NOT NULL,
    event TEXT NOT NULL,
    outcome TEXT NOT NULL,
    total INTEGER NOT NULL,
    first_id INTEGER NOT NULL,
    last_id INTEGER NOT NULL,
    PRIMARY KEY (day, event, outcome)
) WITHOUT ROWID;
