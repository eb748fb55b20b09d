-- What has had its Grant, and has no closing entry in the audit log yet.
CREATE TABLE open_runs (
    key TEXT PRIMARY KEY,
    decision INTEGER NOT NULL,  -- The audit entry that allowed or approved it.
    process INTEGER NOT NULL    -- The byte of runs.lock that its gateway holds while it lives.
) WITHOUT ROWID;
