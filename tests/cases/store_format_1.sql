CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
INSERT INTO replies VALUES ('a', '{"text": "Caf\u00e9", "tokens": 3, "truncated": false}');
PRAGMA user_version = 1;
