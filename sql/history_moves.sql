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

SET client_min_messages = warning;
DROP SCHEMA history_moves CASCADE;
