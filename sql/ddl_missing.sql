-- A stored value stays missing, or not, when DDL changes how that is told.
CREATE TABLE named (id int PRIMARY KEY, ts int, a text, gone text, omits text[]) USING hudimerge
  WITH (ordering = ts, missing_column = omits);
INSERT INTO named VALUES (1, 10, NULL, 'x', '{a}'), (2, 10, NULL, NULL, '{gone}'), (3, 10, 'kept', 'x', NULL);
ALTER TABLE named DROP gone;
ALTER TABLE named RENAME a TO gone;
-- Only key 1 left this column out.
INSERT INTO named SELECT id, 5, 'late' FROM generate_series(1, 3) id;
SELECT id, gone FROM named ORDER BY id;

CREATE DOMAIN label AS text DEFAULT 'old';
CREATE TABLE defaulted (id int PRIMARY KEY, ts int, a text DEFAULT 'old', b label, c text DEFAULT 'old')
  USING hudimerge WITH (ordering = ts, partial_update = ignore_defaults);
INSERT INTO defaulted VALUES (1, 10, 'old', 'old', 'old'), (2, 10, 'new', 'new', 'new'),
                             (3, 1, 'new', 'new', 'new'), (3, 10, 'old', 'old', 'old');
ALTER TABLE defaulted ALTER a SET DEFAULT 'new', ALTER c SET DEFAULT 'new';
ALTER DOMAIN label SET DEFAULT 'new';
ALTER TABLE defaulted ALTER c SET DEFAULT 'old';
-- Keys 1 and 3 had every column missing at 10.  The new default is missing in later records.
INSERT INTO defaulted SELECT id, 5, 'late', 'late', 'late' FROM generate_series(1, 3) id;
INSERT INTO defaulted VALUES (4, 1, 'old', 'old', 'new'), (4, 2, 'new', 'new', 'old');
SELECT * FROM defaulted ORDER BY id;
SELECT count(*) AS problems FROM hudimerge.verify('defaulted');

DROP TABLE named, defaulted;
DROP DOMAIN label;
