-- What has come from Hermes, so that importing again undoes no later edit, deletion or revocation.
CREATE TABLE imported (
    item TEXT PRIMARY KEY,  -- `file:PATH`, `person:PLATFORM:ID` or `job:ID`.
    digest TEXT NOT NULL    -- Of a file, as it was written.
) WITHOUT ROWID;
