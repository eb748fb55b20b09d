-- What has arrived so far of an action that a platform delivers as several messages.
CREATE TABLE parts (
    place TEXT PRIMARY KEY,  -- Who is sending it, and where.
    message BLOB NOT NULL,  -- The parts, joined.
    count INTEGER NOT NULL,
    addressed INTEGER NOT NULL  -- Whether any of them was meant for the bot.
);

-- How far the model has been shown a thread.
CREATE TABLE threads_seen (
    conversation TEXT PRIMARY KEY,
    message TEXT NOT NULL,
    at REAL NOT NULL
);
CREATE INDEX threads_seen_by_age ON threads_seen (at);
