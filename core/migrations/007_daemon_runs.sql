-- The daemon's latest runs. One that never stopped, and is not the newest, crashed.
CREATE TABLE daemon_runs (
    id INTEGER PRIMARY KEY,
    started_at REAL NOT NULL,
    stopped INTEGER NOT NULL DEFAULT 0
);

-- Chats that sent /restart, and are to be told once the gateway is back.
CREATE TABLE restart_requests (
    platform TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,
    PRIMARY KEY (platform, chat, thread)
) WITHOUT ROWID;
