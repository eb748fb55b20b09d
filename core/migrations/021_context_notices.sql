-- The version of each cut or refused context file that a person was last told about.
CREATE TABLE context_notices (
    person TEXT NOT NULL,
    path TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (person, path)
) WITHOUT ROWID;
