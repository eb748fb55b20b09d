-- How many people gave a Session grant, so that it does not outlast a rise of the quorum.
-- Nobody counted for the grants that exist, and they hold as before: no quorum is above 10.
ALTER TABLE session_grants ADD COLUMN approvers INTEGER NOT NULL DEFAULT 10;
