-- The history of a global key that moves between partitions.
CREATE SCHEMA history_moves;
SET search_path = history_moves, hudimerge;
CREATE TABLE g (k int NOT NULL, part int, ts int, v text, UNIQUE (k, part)) PARTITION BY LIST (part)
  USING hudimerge
  WITH (merge_key = 'k', ordering = 'ts', partial_update = 'ignore_nulls', history_retention = '1 day');
CREATE TABLE g1 PARTITION OF g FOR VALUES IN (NULL);
CREATE TABLE g2 PARTITION OF g FOR VALUES IN (2);

-- An older record supplies the partition, and so moves the row without winning.
INSERT INTO g VALUES (1, NULL, 20, 'newer'), (2, NULL, 20, 'stays');
SELECT create_savepoint('g', 'before') > 0 AS saved;
INSERT INTO g VALUES (1, 2, 10, 'older'), (3, 2, 10, 'new');
SELECT records FROM timeline('g') ORDER BY instant DESC LIMIT 1;
SELECT action, record, won, reason FROM versions('g', '{"k": 1}');

-- The row comes back to the first partition before it leaves the second, and counts once.
SELECT restore('g', 'before');
SELECT action, record, won, reason FROM versions('g', '{"k": 1}');

-- A partition that indexes the key's columns in another order is read on its own.
CREATE TABLE h (a int NOT NULL, b text NOT NULL, part int, UNIQUE (a, b, part)) PARTITION BY LIST (part)
  USING hudimerge WITH (merge_key = 'a, b', history_retention = '1 day');
CREATE TABLE h1 (a int NOT NULL, b text NOT NULL, part int, UNIQUE (a, b)) USING hudimerge
  WITH (merge_key = 'a, b', history_retention = '1 day');
CREATE TABLE h2 (a int NOT NULL, b text NOT NULL, part int, UNIQUE (b, a)) USING hudimerge
  WITH (merge_key = 'a, b', history_retention = '1 day');
INSERT INTO h2 VALUES (2, 'y', 2);
ALTER TABLE h ATTACH PARTITION h2 FOR VALUES IN (2);
ALTER TABLE h ATTACH PARTITION h1 FOR VALUES IN (1);
TRUNCATE h;
SELECT op, before FROM cdc('h', 'earliest');
SELECT action, record FROM versions('h', '{"a": 2, "b": "y"}');
SELECT restore('h', 'earliest');

-- To a foreign key, a row that goes back to another partition is updated.  Key 3 is deleted.
CREATE TABLE f (k int, part int, PRIMARY KEY (k, part)) PARTITION BY LIST (part)
  USING hudimerge WITH (merge_key = 'k', history_retention = '1 day');
CREATE TABLE f1 PARTITION OF f FOR VALUES IN (1);
CREATE TABLE f2 (part int NOT NULL, k int NOT NULL);
ALTER TABLE f ATTACH PARTITION f2 FOR VALUES IN (2);
CREATE TABLE child (k int, part int, FOREIGN KEY (k, part) REFERENCES f ON UPDATE CASCADE ON DELETE CASCADE);
INSERT INTO f VALUES (1, 1), (2, 2);
SELECT create_savepoint('f', 'before') > 0 AS saved;
INSERT INTO f VALUES (1, 2), (2, 1), (3, 1);
SELECT create_savepoint('f', 'moved') > 0 AS saved;
INSERT INTO child SELECT * FROM f;
BEGIN;
SELECT revert('f', 'moved');
TABLE child ORDER BY k;
ROLLBACK;
SELECT restore('f', 'before');
TABLE child ORDER BY k;

-- Nor is a row deleted that keeps its id, and only goes back to another natural key.
CREATE TABLE users (id int PRIMARY KEY, email text NOT NULL UNIQUE) USING hudimerge
  WITH (merge_key = 'email', history_retention = '1 day');
CREATE TABLE posts (author int REFERENCES users ON DELETE CASCADE);
INSERT INTO users VALUES (1, 'old');
SELECT create_savepoint('users', 'before') > 0 AS saved;
UPDATE users SET email = 'new';
INSERT INTO users VALUES (2, 'other');
INSERT INTO posts VALUES (1), (2);
SELECT restore('users', 'before');
TABLE posts;

SET client_min_messages = warning;
DROP SCHEMA history_moves CASCADE;
