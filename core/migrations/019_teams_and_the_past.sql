-- Threads and channels that an owner has shared.
CREATE TABLE shares (name TEXT PRIMARY KEY) WITHOUT ROWID;

-- For an event in one of those: its name, and the sender's `Conversation` as JSON.
ALTER TABLE inbox ADD COLUMN shared TEXT NOT NULL DEFAULT '';
ALTER TABLE inbox ADD COLUMN member TEXT NOT NULL DEFAULT '';
CREATE INDEX inbox_members ON inbox (shared, member) WHERE shared != '';
CREATE INDEX inbox_open_shared ON inbox (shared, id) WHERE shared != '' AND event IS NOT NULL;

-- Threads that not everyone in their channel can read. Nobody noted which of Discord's those were.
CREATE TABLE private_threads (chat TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT OR IGNORE INTO private_threads
SELECT DISTINCT rtrim(rtrim(conversation, '0123456789'), ':') FROM history
WHERE conversation GLOB 'discord:*:[0-9]*:*';

-- People's conversations, open or ended. One keeps its number when it is ended and resumed.
CREATE TABLE sessions (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL UNIQUE,  -- As `history` names it just now.
    person TEXT NOT NULL,
    resumed_at REAL NOT NULL DEFAULT 0
);
CREATE INDEX sessions_by_person ON sessions (person);

-- Its rowids are those of `history`. Marks count as letters, since many scripts write vowels so.
CREATE VIRTUAL TABLE history_index USING fts5(
    words, scopes, columnsize = 0,
    tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M* Co'"
);

-- The gateway indexes whatever comes after this entry, so earlier history holds up no start.
CREATE TABLE history_indexed (last INTEGER NOT NULL);
INSERT INTO history_indexed VALUES (0);

-- Triggers, so that no way of deleting history can leave anything of it behind.
CREATE TRIGGER history_leaves_the_index AFTER DELETE ON history
WHEN old.id <= (SELECT last FROM history_indexed)
BEGIN
    DELETE FROM history_index WHERE rowid = old.id;
END;

CREATE TRIGGER history_leaves_the_sessions AFTER DELETE ON history
WHEN NOT EXISTS (SELECT 1 FROM history WHERE conversation = old.conversation)
BEGIN
    DELETE FROM sessions WHERE conversation = old.conversation;
    DELETE FROM conversations WHERE key = old.conversation AND instr(key, '#');
END;

-- The model was shown the images of the last eight entries only, and /retry those of the last turn.
CREATE INDEX history_with_images ON history (id) WHERE images IS NOT NULL;
UPDATE history SET images = NULL
WHERE images IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM (
        SELECT turn FROM history AS newer WHERE newer.conversation = history.conversation
        ORDER BY id DESC LIMIT 8
    ) AS recent WHERE recent.turn = history.turn
);
