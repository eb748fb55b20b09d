-- What has come from Hermes, so that importing again undoes no later edit, deletion or revocation.
CREATE TABLE imported (
    item TEXT PRIMARY KEY,  -- `file:PATH`, `person:PLATFORM:ID`, `job:ID` or `owners`.
    value TEXT NOT NULL     -- A file's digest as it was written, or the owners that were named.
) WITHOUT ROWID;
