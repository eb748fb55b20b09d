-- How many people saved an entry of `allowed_hosts`, so that it does not outlast a rise of the quorum.
ALTER TABLE allowlist_entries ADD COLUMN approvers INTEGER NOT NULL DEFAULT 1;
