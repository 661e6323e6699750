-- Tombstones and column versions across ALTER TABLE
CREATE TABLE t (junk int, region int, id int, ts int, a text, b text, gone boolean, PRIMARY KEY (region, id))
  USING hudimerge
  WITH (ordering = ts, delete_column = gone, partial_update = ignore_nulls, auto_compact = off);
-- Key 1 has a tombstone at 20.  Key 2 has a from 10, and b from 30.
INSERT INTO t (region, id, ts, a, b, gone)
VALUES (0, 1, 20, NULL, NULL, true), (0, 2, 10, '10', '10', false), (0, 2, 30, NULL, '30', false);

-- Runs a command, sends late records at 15, shows the rows and undoes it all.  With the marks
-- intact, key 1 stays deleted and key 2 takes the late a.
CREATE FUNCTION after(command text, late text DEFAULT $$(0, 1, '15', '15', '15'), (0, 2, '15', '15', '15')$$)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  rows text;
BEGIN
  EXECUTE command;
  EXECUTE 'INSERT INTO t (region, id, ts, a, b) VALUES ' || late;
  SELECT string_agg(row(id, ts, a, b)::text, ' ' ORDER BY id) INTO rows FROM t;
  ASSERT NOT EXISTS (SELECT FROM hudimerge.verify('t'));
  RAISE SQLSTATE 'UNDO1';
EXCEPTION WHEN SQLSTATE 'UNDO1' THEN
  RETURN rows;
END $$;
\pset format unaligned
\pset tuples_only on
\pset fieldsep ' | '
\set SHOW_CONTEXT never

-- They survive these.
SELECT c, after(c) FROM unnest(ARRAY[
  'SELECT', 'ALTER TABLE t DROP junk', 'ALTER TABLE t ADD x float8 DEFAULT random()',
  'ALTER TABLE t ALTER junk TYPE text', 'ALTER TABLE t ALTER ts TYPE numeric',
  'ALTER TABLE t ALTER id TYPE bigint, ALTER region TYPE text', 'ALTER TABLE t ALTER a TYPE int USING a::int',
  'ALTER TABLE t ALTER a TYPE text USING a || b', 'ALTER TABLE t ALTER ts TYPE bigint USING t.ts + region',
  'ALTER TABLE t SET UNLOGGED', 'ALTER TABLE t SET UNLOGGED; ALTER TABLE t SET LOGGED',
  'ALTER TABLE t SET (type = cow)', 'ALTER TABLE t RESET (delete_column)',
  'ALTER TABLE t SET (partial_update = ignore_defaults, on_tie = first)',
  'ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, region)']) c;

-- USING applies to them as it does to the rows.
SELECT after('ALTER TABLE t ALTER ts TYPE bigint USING ts * 1000, ALTER id TYPE text USING ''k'' || id',
             $$(0, 'k1', 15000, '15', '15'), (0, 'k2', 15000, '15', '15')$$);
SELECT after('ALTER TABLE t ALTER ts TYPE bigint USING ts * 1000',
             $$(0, 1, 21000, '21', '21'), (0, 2, 9000, '9', '9')$$);
ALTER TABLE t ALTER ts TYPE bigint USING ts + length(b);
ALTER TABLE t ALTER id TYPE bigint USING id + (random() * 0)::int;
ALTER TABLE t ALTER ts TYPE bigint USING nullif(ts, 20);
ALTER TABLE t ALTER ts TYPE bigint USING 1 / (ts - 20);

-- Versions go with their column, or with the rule that needed them.  The tombstone stays.
SELECT after('ALTER TABLE t DROP a, ADD a text DEFAULT ''new''');
SELECT after('ALTER TABLE t RESET (partial_update); ALTER TABLE t SET (partial_update = ignore_nulls)');

-- They mean nothing under another key or ordering.
SELECT after('ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id)');
SELECT after('ALTER TABLE t DROP CONSTRAINT t_pkey; ALTER TABLE t ADD PRIMARY KEY (region, id)');
SELECT after('ALTER TABLE t SET (ordering = ''ts, b'')');
SELECT after('ALTER TABLE t SET (ordering = ''ts desc''); ALTER TABLE t SET (ordering = ts)');
SELECT after('ALTER TABLE t SET (merge_mode = commit_time); ALTER TABLE t RESET (merge_mode)');

-- A conversion may not join keys, or reorder values, where that would leave a wrong mark.
ALTER TABLE t ALTER ts TYPE int USING -ts;
ALTER TABLE t ALTER id TYPE int USING 0;
TRUNCATE t;
INSERT INTO t (region, id, ts, gone) VALUES (0, 10, 20, true), (0, 11, 10, false);
ALTER TABLE t ALTER id TYPE int USING id / 10;

-- With no marks, there is nothing to refuse or to report.
TRUNCATE t;
ALTER TABLE t ALTER ts TYPE bigint USING ts + length(b);
ALTER TABLE t SET (ordering = b);

DROP TABLE t;
DROP FUNCTION after;
