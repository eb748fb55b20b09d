CREATE TABLE memories (
    person TEXT PRIMARY KEY,
    notes TEXT NOT NULL,  -- One to a line.
    changed_at REAL NOT NULL
) WITHOUT ROWID;
