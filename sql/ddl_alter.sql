-- Changing options, and the columns that they name
CREATE FUNCTION marker(regclass) RETURNS text LANGUAGE sql AS $$
  SELECT pg_get_constraintdef(oid, true) FROM pg_constraint WHERE conrelid = $1 AND conname = 'hudimerge_rule'
$$;
CREATE FUNCTION not_null(regclass) RETURNS name[] LANGUAGE sql AS $$
  SELECT array_agg(attname ORDER BY attnum) FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND attnotnull
$$;
\pset format unaligned
\pset tuples_only on
\set show 'SELECT not_null(''t''), marker(''t'');'

-- A change affects later records only.
CREATE TABLE t (id int PRIMARY KEY, a int, b int NOT NULL, op text) USING hudimerge WITH (auto_compact = off);
INSERT INTO t VALUES (1, 9, 9, 'first');
INSERT INTO t VALUES (1, 5, 5, 'by commit time');
ALTER TABLE t SET (ordering = 'a, b');
INSERT INTO t VALUES (1, 4, 4, 'late');
TABLE t;
:show

-- RESET undoes the NOT NULL that the option set, and no other.
ALTER TABLE t RESET (preCombineField, auto_compact);
:show
ALTER TABLE t SET (ordering = a);
ALTER TABLE t ALTER a DROP NOT NULL;
ALTER TABLE t SET (null_ordering = lowest);
:show
INSERT INTO t VALUES (2, NULL, 0, NULL);
ALTER TABLE t RESET (null_ordering);
DELETE FROM t WHERE id = 2;
ALTER TABLE t RESET (null_ordering);
ALTER TABLE t ALTER a SET NOT NULL;
ALTER TABLE t RESET (ordering);
:show
ALTER TABLE t ALTER a DROP NOT NULL;
ALTER TABLE t SET (ordering = a);
ALTER TABLE t DROP CONSTRAINT t_pkey, SET (primary_key = 'id, a');
ALTER TABLE t RESET (ordering);
:show
ALTER TABLE t RESET (primary_key);
ALTER TABLE t RESET (orderng);
ALTER TABLE t RESET (ordering = a);

-- Mixed with other subcommands, in any order.  The last word on an option counts.
ALTER TABLE t SET (ordering = c, fillfactor = 60, type = cow), ADD c int DEFAULT 0, RESET (type);
SELECT reloptions FROM pg_class WHERE oid = 't'::regclass;
:show
ALTER TABLE t DROP c;
ALTER TABLE t DROP c CASCADE;
ALTER TABLE t DROP c, ADD c int;
ALTER TABLE t DROP c, SET (ordering = b);
:show
ALTER TABLE IF EXISTS nowhere SET (ordering = a);

-- Options follow renames and retypes.
ALTER TABLE t SET (delete_column = op, delete_value = '3');
ALTER TABLE t RENAME b TO "B b";
ALTER TABLE t ALTER op TYPE int USING length(op), ALTER "B b" TYPE numeric;
:show
ALTER TABLE t ALTER "B b" TYPE json USING '1';
ALTER TABLE t ALTER op TYPE boolean USING op > 0;
ALTER TABLE t ALTER op TYPE boolean USING op > 0, RESET (delete_value);
:show
ALTER TABLE t ALTER op TYPE text;
DROP TABLE t;

-- So do a preset's columns, which go when the preset does.
CREATE TYPE operation AS ENUM ('c', 'u', 'd');
CREATE TABLE t (id int PRIMARY KEY, _event_lsn bigint, _change_operation_type operation, ts int)
  USING hudimerge WITH (payload = 'PostgresDebeziumAvroPayload');
ALTER TABLE t RENAME _change_operation_type TO op;
ALTER TYPE operation RENAME VALUE 'd' TO 'delete';
ALTER TABLE t SET (ordering = ts);
:show
INSERT INTO t VALUES (1, NULL, 'c', 1), (1, NULL, 'delete', 2), (2, NULL, 'c', 1);
SELECT id FROM t;
TRUNCATE t;
ALTER TABLE t RESET (ordering, delete_column);
:show
ALTER TABLE t DROP op;
ALTER TABLE t DROP op, RESET (payload);
:show
DROP TABLE t;
DROP TYPE operation;

-- Any change that could spoil the rule is checked against it.
CREATE TYPE position_type AS (file int);
CREATE TABLE t (id int PRIMARY KEY, at position_type, n int, flag boolean) USING hudimerge
  WITH (ordering = at, column_merge = 'n: sum');
ALTER TABLE t RENAME flag TO _hoodie_is_deleted;
ALTER TABLE t ADD _hoodie_is_deleted boolean;
ALTER TABLE t ALTER n TYPE text;
ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n);
ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) DEFERRABLE;
ALTER TYPE position_type ADD ATTRIBUTE extra json;
DROP TABLE t;

-- ALTER TYPE reaches typed tables.
ALTER TYPE position_type ADD ATTRIBUTE id int, ADD ATTRIBUTE op text;
CREATE TABLE t OF position_type USING hudimerge
  WITH (primary_key = id, ordering = file, delete_column = op, delete_value = 'd');
ALTER TYPE position_type DROP ATTRIBUTE file CASCADE;
ALTER TYPE position_type ALTER ATTRIBUTE op TYPE varchar CASCADE;
ALTER TYPE position_type RENAME ATTRIBUTE file TO segment CASCADE;
:show
DROP TABLE t;
DROP TYPE position_type;

DROP FUNCTION marker, not_null;
