-- The system prompt and tools that a conversation's requests begin with, until its next summary.
CREATE TABLE prefixes (
    entry INTEGER PRIMARY KEY,  -- The first row of the history that no summary stands for.
    prefix BLOB NOT NULL
);
-- It holds a person's notes and files, so it must not outlast their history.
CREATE TRIGGER prefix_goes_with_history AFTER DELETE ON history BEGIN
    DELETE FROM prefixes WHERE entry = old.id;
END;

ALTER TABLE usage ADD COLUMN cached_tokens INTEGER NOT NULL DEFAULT 0;  -- Part of input_tokens.
