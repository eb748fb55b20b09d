-- Background commands that have begun. Those found here at a start were cut off.
CREATE TABLE background (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- The model knows it by this, so it is never used again.
    caller BLOB NOT NULL,
    command TEXT NOT NULL,  -- Masked and shortened.
    started_at REAL NOT NULL
);

-- On the gateway's own message that a background command has ended: the turn that started it.
ALTER TABLE inbox ADD COLUMN wake TEXT NOT NULL DEFAULT '';

-- The turns that such messages have begun since their requester last wrote.
CREATE TABLE wakes (
    conversation TEXT NOT NULL,
    person TEXT NOT NULL,
    item INTEGER NOT NULL,  -- In the inbox.
    PRIMARY KEY (conversation, person, item)
) WITHOUT ROWID;

-- What was said while a card was open. History takes it once the card's call has its result.
CREATE TABLE asides (
    item INTEGER PRIMARY KEY,  -- In the inbox.
    turn_item INTEGER NOT NULL,  -- The message that began the turn.
    aside BLOB NOT NULL
);
CREATE INDEX asides_by_turn ON asides (turn_item);
