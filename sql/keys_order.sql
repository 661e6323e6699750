-- A table that indexes a global key's columns in another order is still checked for duplicates.
CREATE TABLE ko (a int NOT NULL, b text NOT NULL, part int, UNIQUE (a, b, part)) PARTITION BY LIST (part)
  USING hudimerge WITH (merge_key = 'a, b');
CREATE TABLE ko1 PARTITION OF ko FOR VALUES IN (1);
INSERT INTO ko VALUES (1, 'x', 1);
CREATE TABLE ko2 (a int NOT NULL, b text NOT NULL, part int, UNIQUE (b, a)) USING hudimerge
  WITH (merge_key = 'a, b');
INSERT INTO ko2 VALUES (1, 'x', 2);
ALTER TABLE ko ATTACH PARTITION ko2 FOR VALUES IN (2);
DROP TABLE ko, ko2;
