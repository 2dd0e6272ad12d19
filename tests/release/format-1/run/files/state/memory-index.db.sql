PRAGMA user_version = 1;
CREATE TABLE notes (
    id INTEGER PRIMARY KEY,
    tier TEXT NOT NULL,
    name TEXT NOT NULL,
    stamp TEXT NOT NULL,
    modified INTEGER NOT NULL,
    stale INTEGER NOT NULL,
    UNIQUE (tier, name)
);
CREATE TABLE texts (id INTEGER PRIMARY KEY, text TEXT NOT NULL);
CREATE VIRTUAL TABLE words USING fts5 (name, text, tokenize = 'porter ascii');
INSERT INTO notes VALUES (1, 'main', 'deploys', '2319500 29 1798215675215371839 1798215675225906791', 1798215675215371839, 0);
INSERT INTO notes VALUES (2, 'main', 'unused', '2319369 28 1798215675254022023 1798215675257906792', 1798215675254022023, 0);
INSERT INTO notes VALUES (3, 'shared', 'team', '2319502 26 1798215675290254113 1798215675290254113', 1798215675290254113, 0);
INSERT INTO texts VALUES (1, 'About deploys: every Tuesday.');
INSERT INTO texts VALUES (2, 'About unused: every Tuesday.');
INSERT INTO texts VALUES (3, 'About team: every Tuesday.');
INSERT INTO words (rowid, name, text) VALUES (1, 'deploys', 'about deploys  every tuesday ');
INSERT INTO words (rowid, name, text) VALUES (2, 'unused', 'about unused  every tuesday ');
INSERT INTO words (rowid, name, text) VALUES (3, 'team', 'about team  every tuesday ');
