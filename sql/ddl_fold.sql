-- DDL with records pending: they are folded first, unless the command cannot matter to them.
CREATE SCHEMA folding;
CREATE SCHEMA folding_published;
SET search_path = folding;
CREATE DOMAIN amount AS int;
CREATE TYPE place AS (x int);
CREATE TABLE parent (id int, n amount, at place[], note text);
CREATE TABLE t (id int PRIMARY KEY, n amount, at place[], note text) USING hudimerge WITH (auto_compact = off);
ALTER TABLE t INHERIT parent;
CREATE TABLE other (id int);
CREATE TABLE range (id int PRIMARY KEY, n amount, at place[], note text) PARTITION BY RANGE (id);
CREATE PUBLICATION regress_folding_schema FOR TABLES IN SCHEMA folding_published;
CREATE PUBLICATION regress_folding;
INSERT INTO t VALUES (1, -1, NULL, 'old'), (2, -2, NULL, 'old');
SELECT hudimerge.compact('t');
INSERT INTO t VALUES (1, 1, NULL, 'one'), (2, 2, NULL, 'two'), (3, 3, NULL, 'three');

-- Runs a command, says what became of the pending records and the rows, and undoes it.
CREATE FUNCTION after(command text, OUT pending bigint, OUT rows text) LANGUAGE plpgsql AS $$
DECLARE
  t regclass := 't';
BEGIN
  EXECUTE command;
  SELECT pending_records INTO pending FROM hudimerge.tables WHERE table_name = t;
  EXECUTE format('SELECT string_agg(r::text, '' '' ORDER BY r::text) FROM %s r', t) INTO rows;
  RAISE SQLSTATE 'UNDO1';
EXCEPTION WHEN SQLSTATE 'UNDO1' THEN
  NULL;
END $$;
\pset format unaligned
\pset tuples_only on
\pset fieldsep ' | '

SELECT c, a.* FROM unnest(ARRAY[
  'ALTER TABLE t ALTER n SET STATISTICS 10', 'ALTER TABLE t OWNER TO CURRENT_USER',
  'ALTER TABLE t SET (autovacuum_enabled = off, compact_after_records = 10)',
  'ALTER TABLE t RENAME TO u', 'ALTER TABLE t SET SCHEMA public', 'CREATE INDEX ON parent (n)',
  'ALTER TABLE ONLY parent ALTER n SET DEFAULT 1', 'ALTER PUBLICATION regress_folding ADD TABLE other',
  'CREATE INDEX IF NOT EXISTS t_pkey ON t (n)']) c, after(c) a;

SELECT c, a.* FROM unnest(ARRAY[
  'ALTER TABLE t ADD x int DEFAULT 7', 'ALTER TABLE t ADD x int GENERATED ALWAYS AS (n * 2) STORED',
  'ALTER TABLE parent DROP at', 'ALTER TABLE parent ALTER note TYPE int USING length(note)',
  'ALTER TABLE parent ALTER id TYPE text USING id * 10', 'ALTER TABLE parent RENAME note TO remark',
  'ALTER TABLE t ALTER n SET DEFAULT 1', 'ALTER TABLE t ADD CHECK (n > 0)', 'ALTER TABLE t ADD UNIQUE (note)',
  'ALTER TABLE t DROP CONSTRAINT t_pkey', 'ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (note)',
  'ALTER TABLE t ENABLE ROW LEVEL SECURITY', 'ALTER TABLE t DISABLE TRIGGER USER', 'ALTER TABLE t SET UNLOGGED',
  'ALTER TABLE t SET (type = cow)', 'ALTER TABLE t SET (ordering = n)',
  'CREATE INDEX ON t (n)', 'CREATE UNIQUE INDEX ON t (note)',
  'CREATE TABLE child (id int REFERENCES t)', 'ALTER TABLE other ADD FOREIGN KEY (id) REFERENCES t',
  'ALTER TABLE other ADD x int REFERENCES t', 'CREATE SCHEMA folding_new CREATE TABLE c (id int REFERENCES folding.t)',
  'ALTER DOMAIN amount ADD CHECK (VALUE > 0)', 'ALTER DOMAIN amount SET DEFAULT 1',
  'ALTER TYPE place ADD ATTRIBUTE y int',
  'ALTER TABLE t NO INHERIT parent; ALTER TABLE range ATTACH PARTITION t DEFAULT',
  'CREATE PUBLICATION regress_folding_new FOR TABLE t', 'ALTER PUBLICATION regress_folding ADD TABLE parent',
  'ALTER PUBLICATION regress_folding ADD TABLES IN SCHEMA folding',
  'ALTER TABLE t SET SCHEMA folding_published']) c, after(c) a;

-- A transaction's own records are folded too, and a constraint sees them.
BEGIN;
INSERT INTO t VALUES (4, 4, NULL, 'one');
CREATE UNIQUE INDEX ON t (note);
ROLLBACK;
SELECT count(*) AS problems FROM hudimerge.verify('t');

SET client_min_messages = warning;
DROP PUBLICATION regress_folding, regress_folding_schema;
DROP SCHEMA folding, folding_published CASCADE;
