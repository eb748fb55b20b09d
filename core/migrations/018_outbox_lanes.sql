ALTER TABLE outbox ADD COLUMN lane INTEGER NOT NULL DEFAULT 2;  -- A lower one is sent first.
ALTER TABLE outbox ADD COLUMN reader TEXT NOT NULL DEFAULT '';  -- Whose /stop drops it unsent.
UPDATE outbox SET lane = 0 WHERE reply IS NOT NULL AND id IN (SELECT message FROM cards);
DROP INDEX outbox_open;
CREATE INDEX outbox_open ON outbox (platform, chat, thread, lane, id) WHERE reply IS NOT NULL;
