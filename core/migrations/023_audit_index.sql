-- What the console's History searches. All is derived from `audit`, whose ids it uses.
CREATE VIRTUAL TABLE audit_index USING fts5(
    words, names, content = '',
    tokenize = "unicode61 remove_diacritics 2 categories 'L* N* M* Co'"
);
CREATE TABLE audit_index_turns (
    id INTEGER PRIMARY KEY,
    turn TEXT NOT NULL,  -- An entry of no turn has a name of its own here.
    answers TEXT         -- The request that this entry decides.
);
CREATE INDEX audit_index_by_turn ON audit_index_turns (turn);
CREATE INDEX audit_index_by_request ON audit_index_turns (answers) WHERE answers IS NOT NULL;
CREATE INDEX history_by_turn ON history (turn);
