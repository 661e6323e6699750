-- revert().  test/model compares it with a twin under every kind of rule.
CREATE SCHEMA repair_revert;
SET search_path = repair_revert, hudimerge;

CREATE FUNCTION last_commit(tbl regclass) RETURNS bigint LANGUAGE sql
  AS $$ SELECT max(instant) FROM timeline(tbl) WHERE action <> 'compaction' $$;

CREATE TABLE t (k int PRIMARY KEY, ts int, v text, gone boolean) USING hudimerge
  WITH (ordering = 'ts', delete_column = 'gone', history_retention = '1 day', auto_compact = off);
INSERT INTO t SELECT k, 1, 'good' FROM generate_series(1, 5) k;
INSERT INTO t VALUES (1, 99, 'bad', NULL), (2, 99, NULL, true), (3, 99, 'bad', NULL), (4, 99, 'bad', NULL), (6, 99, 'bad', NULL);
SELECT create_savepoint('t', 'bad') AS bad \gset
SELECT compact('t');
INSERT INTO t VALUES (1, 2, 'later'), (2, 2, 'later'), (4, 100, 'later');
UPDATE t SET v = 'updated' WHERE k = 3;
SELECT last_commit('t') AS updated \gset

-- 3 keeps what the statement wrote, and 4 has the row that it would have had.
SELECT revert('t', 'bad');
SELECT last_commit('t') AS reverted \gset
SELECT * FROM t ORDER BY k;
SELECT * FROM tombstones('t');
SELECT action, records FROM timeline('t') WHERE instant = :reverted;
SELECT op, coalesce(after, before) -> 'k' AS k FROM cdc('t', :updated) ORDER BY 2;
SELECT k, v FROM as_of(NULL::t, :bad) ORDER BY k;
SELECT action, record ->> 'v' AS v, won, reason FROM versions('t', '{"k": 1}');
SELECT revert('t', :bad), last_commit('t') = :reverted AS no_commit;

-- What cannot be reverted
SELECT revert('t', :updated);
SELECT revert('t', :reverted);
SELECT restore('t', :updated);
SELECT revert('t', last_commit('t'));
TRUNCATE t;
SELECT revert('t', last_commit('t'));
\set VERBOSITY sqlstate
SELECT revert('t', :bad + 1);
SELECT revert('t', 'earliest');
SELECT revert('t', 1);
SELECT revert('t', 9223372036854775807);
SELECT revert('t', NULL);
SELECT revert('t', 'no such savepoint');
CREATE TABLE forgetful (k int PRIMARY KEY) USING hudimerge;
SELECT revert('forgetful', 1);
\set VERBOSITY default

-- A TRUNCATE or a restore counts for the keys that it had no need to write, too.
CREATE TABLE c (k int PRIMARY KEY, v text, gone boolean) USING hudimerge
  WITH (delete_column = 'gone', history_retention = '1 day');
INSERT INTO c VALUES (1, 'truncated');
INSERT INTO c VALUES (1, NULL, true);
SELECT last_commit('c') AS bad \gset
TRUNCATE c;
SELECT revert('c', :bad);
INSERT INTO c VALUES (2, 'kept'), (3, 'first');
INSERT INTO c VALUES (3, 'bad');
SELECT last_commit('c') AS good \gset
INSERT INTO c VALUES (2, 'undone');
INSERT INTO c VALUES (2, 'kept');
SELECT last_commit('c') AS bad \gset
SELECT restore('c', :good);
SELECT revert('c', :bad), revert('c', :good);
SELECT * FROM c ORDER BY k;

-- By time.  Unique values change hands, generated columns follow, and constraints are checked.
CREATE TABLE u (k int PRIMARY KEY, name text UNIQUE, n numeric, twice numeric GENERATED ALWAYS AS (n * 2) STORED)
  USING hudimerge WITH (column_merge = 'n: sum', history_retention = '1 day');
INSERT INTO u VALUES (1, 'a', 1), (2, 'b', 1), (3, 'c', 1);
INSERT INTO u VALUES (1, 'x', 10), (2, 'a', 10), (1, 'b', 10), (3, 'c', 10);
SELECT clock_timestamp() AS then \gset
INSERT INTO u VALUES (3, 'c', 100);
ALTER TABLE u ADD CONSTRAINT big CHECK (n > 1), ADD added text DEFAULT 'added';
\set VERBOSITY terse
SELECT revert('u', :'then'::timestamptz);
ALTER TABLE u DROP CONSTRAINT big;
SELECT revert('u', :'then'::timestamptz);
SELECT * FROM u ORDER BY k;
INSERT INTO u VALUES (4, 'd', 1);
CREATE TABLE child (k int REFERENCES u);
INSERT INTO child VALUES (4);
SELECT revert('u', last_commit('u'));
\set VERBOSITY default

-- A merge_key keeps its id, and a record that is older than a column still leaves others out.
CREATE TABLE m (id serial PRIMARY KEY, email text NOT NULL UNIQUE, a text, b text) USING hudimerge
  WITH (merge_key = 'email', partial_update = 'ignore_unlisted', history_retention = '1 day');
CREATE TABLE posts (author int REFERENCES m);
INSERT INTO m (email, a, b) VALUES ('ann', 'good', 'good');
INSERT INTO posts VALUES (1);
INSERT INTO m (email, a, b) VALUES ('ann', 'bad', 'bad');
SELECT last_commit('m') AS bad \gset
INSERT INTO m (email, b) VALUES ('ann', 'later');
ALTER TABLE m ADD c text;
SELECT revert('m', :bad);
TABLE m;

-- A record that came after a tombstone had expired is not hidden by it now.
CREATE TABLE e (k int PRIMARY KEY, ts int) USING hudimerge
  WITH (ordering = 'ts', tombstone_retention = '1 microsecond', history_retention = '1 day', auto_compact = off);
INSERT INTO e VALUES (1, 1);
SELECT last_commit('e') AS bad \gset
SELECT delete_event('e', '{"k": 1, "ts": 50}');
SELECT compact('e') + compact('e');
INSERT INTO e VALUES (1, 2);
SELECT revert('e', :bad);
TABLE e;

-- Once a reverted commit has expired, so have those that were merged on top of it.
CREATE TABLE s (k int PRIMARY KEY, n numeric) USING hudimerge
  WITH (column_merge = 'n: sum', history_retention = '1 microsecond', auto_compact = off);
INSERT INTO s VALUES (1, 1);
SELECT create_savepoint('s', 'first') > 0;
INSERT INTO s VALUES (1, 10);
SELECT last_commit('s') AS between \gset
SELECT revert('s', 'first');
INSERT INTO s VALUES (1, 100);
SELECT compact('s');
SELECT revert('s', :between);
SELECT revert('s', last_commit('s'));
TABLE s;
SELECT drop_savepoint('s', 'first');
SELECT compact('s');
SELECT kind FROM moments WHERE relid = 's'::regclass::oid::int8;

-- Partitions, one at a time or together.  A global key goes back to the partition that it was in.
CREATE TABLE p (k int PRIMARY KEY, v text) PARTITION BY HASH (k) USING hudimerge WITH (history_retention = '1 day');
CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO p SELECT generate_series(1, 10), 'bad';
SELECT last_commit('p') AS bad \gset
SELECT revert('p0', :bad);
SELECT revert('p', :bad);
SELECT count(*) FROM p;

CREATE TABLE g (k int NOT NULL, part int, ts int, PRIMARY KEY (k, part)) PARTITION BY LIST (part)
  USING hudimerge WITH (merge_key = 'k', ordering = 'ts', history_retention = '1 day');
CREATE TABLE g1 PARTITION OF g FOR VALUES IN (1);
CREATE TABLE g2 PARTITION OF g FOR VALUES IN (2);
CREATE TABLE g3 PARTITION OF g FOR VALUES IN (3);
INSERT INTO g VALUES (1, 1, 10), (2, 1, 10);
INSERT INTO g VALUES (1, 2, 99), (2, 2, 99);
SELECT last_commit('g') AS bad \gset
INSERT INTO g VALUES (2, 3, 20);
SELECT revert('g2', :bad);
SELECT restore('g2', :bad);
SELECT revert('g', :bad);
SELECT tableoid::regclass, * FROM g ORDER BY k;
SELECT action, record, won, reason FROM versions('g', '{"k": 2}');

-- In a table that defers, an id that comes back may be another row's by now.
CREATE TABLE ids (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text NOT NULL UNIQUE)
  USING hudimerge WITH (merge_key = 'name', report = 'record', history_retention = '1 day');
INSERT INTO ids (name) VALUES ('a'), ('b');
SELECT last_commit('ids') AS loaded \gset
SELECT delete_event('ids', '{"name": "a"}');
SELECT last_commit('ids') AS bad \gset
SELECT setval('ids_id_seq', 1, false);
INSERT INTO ids (name) VALUES ('c');
SELECT revert('ids', :bad);
TRUNCATE ids RESTART IDENTITY;
INSERT INTO ids (name) VALUES ('b'), ('c');
SELECT restore('ids', :loaded);
TABLE ids ORDER BY id;

-- Records of an earlier rule: a row leaves nothing out, and a delete event needs its ordering.
CREATE TABLE ruled (k int PRIMARY KEY, ts int, seq int, v text DEFAULT 'default') USING hudimerge
  WITH (ordering = 'ts', partial_update = 'ignore_unlisted', history_retention = '1 day');
INSERT INTO ruled VALUES (1, 9, 9, 'bad');
SELECT last_commit('ruled') AS bad \gset
INSERT INTO ruled (k, ts, seq) VALUES (1, 5, 5);
SELECT last_commit('ruled') AS good \gset
ALTER TABLE ruled RESET (partial_update);
SELECT revert('ruled', :bad);
ALTER TABLE ruled SET (partial_update = 'ignore_unlisted');
INSERT INTO ruled VALUES (1, 1, 1, 'late');
TABLE ruled;
SELECT delete_event('ruled', '{"k": 1, "ts": 6}');
ALTER TABLE ruled SET (ordering = 'seq');
SELECT revert('ruled', :good);

-- Rights
CREATE ROLE regress_revert_user;
GRANT ALL ON SCHEMA repair_revert TO regress_revert_user;
GRANT ALL ON c TO regress_revert_user;
SET ROLE regress_revert_user;
SELECT revert('c', :good);
RESET ROLE;
ALTER TABLE c OWNER TO regress_revert_user, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SET ROLE regress_revert_user;
SELECT revert('c', :good);
RESET ROLE;
BEGIN READ ONLY;
SELECT revert('c', :good);
ROLLBACK;

SET client_min_messages = warning;
DROP SCHEMA repair_revert CASCADE;
DROP ROLE regress_revert_user;
