-- Values that messages leave out, and changes of key.
\set SHOW_CONTEXT never
CREATE FUNCTION pg_temp.wal(action text, lsn int, new jsonb, old jsonb DEFAULT NULL) RETURNS jsonb
    LANGUAGE sql AS $$
    SELECT jsonb_build_object('action', action, 'lsn', '0/' || lsn,
        'columns', (SELECT jsonb_agg(jsonb_build_object('name', key, 'value', value)) FROM jsonb_each(new)),
        'identity', (SELECT jsonb_agg(jsonb_build_object('name', key, 'value', value)) FROM jsonb_each(old))) $$;
CREATE FUNCTION pg_temp.dbz(op text, lsn int, new jsonb, old jsonb DEFAULT NULL) RETURNS jsonb
    LANGUAGE sql AS $$
    SELECT jsonb_build_object('op', op, 'source', jsonb_build_object('lsn', lsn), 'after', new, 'before', old) $$;
CREATE FUNCTION pg_temp.apply(options jsonb, VARIADIC messages jsonb[]) RETURNS text LANGUAGE sql AS $$
    SELECT hudimerge.apply_messages('t'::text::regclass, to_jsonb(messages), options || jsonb_build_object(
        'format', CASE WHEN messages[1] ? 'op' THEN 'debezium' ELSE 'wal2json' END))::text $$;

CREATE TABLE t (id int PRIMARY KEY, title text, body text DEFAULT 'unknown', lsn pg_lsn) USING hudimerge
    WITH (ordering = 'lsn');
ALTER TABLE t ALTER body SET STORAGE external;

-- Neither a change of key nor a full old row needs column versions, nor does repeating them.
SELECT pg_temp.apply('{}', pg_temp.wal('I', 10, jsonb_build_object('id', 1, 'title', 'a', 'body', repeat('x', 9000))));
SELECT hudimerge.compact('t') >= 0 AS compacted;
SELECT pg_temp.apply('{}', m, m) FROM pg_temp.wal('U', 20, '{"id": 2, "title": "b"}', '{"id": 1}') AS m;
SELECT pg_temp.apply('{}', pg_temp.wal('U', 20, '{"id": 3, "title": "c"}', '{"id": 3, "title": "", "body": "old"}'));
SELECT id, title, length(body), hudimerge.options('t') -> 'column_versions' AS versions FROM t ORDER BY id;

-- A column has its default until an earlier message arrives.  A NULL is a value.
SELECT pg_temp.apply('{}', pg_temp.wal('U', 30, '{"id": 4, "title": null}', '{"id": 4}'));
SELECT * FROM t WHERE id = 4;
SELECT pg_temp.apply('{}', pg_temp.wal('I', 25, '{"id": 4, "title": "d", "body": "late"}'));
SELECT * FROM t WHERE id = 4;

-- The old key's row must be there, and older than the change.
SELECT pg_temp.apply('{}', pg_temp.wal('U', 40, '{"id": 6, "title": "e"}', '{"id": 5}'));
SELECT pg_temp.apply('{}', pg_temp.wal('U', 28, '{"id": 6, "title": "e"}', '{"id": 4}'));

-- That does not matter under a later tombstone, or a later truncate.
SELECT pg_temp.apply('{}', pg_temp.wal('D', 41, NULL, '{"id": 6}'),
                     pg_temp.wal('U', 40, '{"id": 6, "title": "e"}', '{"id": 5}'),
                     pg_temp.wal('T', 50, NULL),
                     pg_temp.wal('U', 45, '{"id": 8, "title": "f"}', '{"id": 7}'));
TABLE t;
DROP TABLE t;

-- An unlogged table has no delta to look in.
CREATE UNLOGGED TABLE t (id int PRIMARY KEY, body text, lsn pg_lsn) USING hudimerge WITH (ordering = 'lsn');
SELECT pg_temp.apply('{}', pg_temp.wal('I', 10, '{"id": 1, "body": "kept"}'), m, m)
FROM pg_temp.wal('U', 20, '{"id": 2}', '{"id": 1}') AS m;
TABLE t;
DROP TABLE t;

-- Debezium's change of key is two messages.  The table has a placeholder of its own.
CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, body text NOT NULL, lsn bigint) USING hudimerge
    WITH (ordering = 'lsn', unavailable_value = '?', column_versions = on);
SELECT pg_temp.apply('{}', pg_temp.dbz('c', 1, '{"id": 1, "code": 1, "body": "kept"}'),
                     pg_temp.dbz('c', 2, '{"id": 9, "code": 9, "body": "other"}'),
                     pg_temp.dbz('d', 3, NULL, '{"id": 1, "code": null, "body": ""}'), NULL,
                     pg_temp.dbz('c', 3, '{"id": 2, "code": 1, "body": "?"}'),
                     pg_temp.dbz('u', 4, '{"id": 2, "code": 2, "body": "?"}'));
SELECT * FROM t ORDER BY id;
SELECT pg_temp.apply('{}', pg_temp.dbz('c', 5, '{"id": 3, "code": 3, "body": "?"}'));

-- They are rejected together, so the old row stays.  So is a gap that nothing fills.
SELECT pg_temp.apply('{"on_error": "reject"}', pg_temp.dbz('d', 5, NULL, '{"id": 2}'), NULL,
                     pg_temp.dbz('c', 5, '{"id": 3, "code": 9, "body": "?"}'),
                     pg_temp.dbz('d', 6, NULL, '{"id": 9}'), '"{not json"',
                     pg_temp.dbz('u', 7, '{"id": 4, "code": 4, "body": "?"}'));
SELECT record, sqlstate FROM hudimerge.rejected('t');
TABLE t;
DROP TABLE t;

-- A NULL in such an array may be a placeholder, but only for a large value.
CREATE TABLE t (id int PRIMARY KEY, a real[], lsn bigint) USING hudimerge WITH (ordering = 'lsn');
CREATE VIEW lengths AS SELECT id, cardinality(a) FROM t ORDER BY id;
SELECT jsonb_agg(n) AS large FROM generate_series(1, 1000) AS n \gset
SELECT pg_temp.apply('{}', pg_temp.dbz('c', 1, jsonb_build_object('id', 1, 'a', :'large'::jsonb)),
                     pg_temp.dbz('u', 2, '{"id": 1, "a": null}'));
SELECT count(pg_temp.apply('{}', pg_temp.dbz('c', 1, jsonb_build_object('id', id, 'a', :'large'::jsonb))))
FROM generate_series(1, 4) AS id;
\set VERBOSITY sqlstate
SELECT pg_temp.apply('{}', pg_temp.dbz('u', 2, '{"id": 1, "a": null}'));
\set VERBOSITY default
SELECT pg_temp.apply('{}', pg_temp.dbz('u', 2, '{"id": 1, "a": [1]}'), pg_temp.dbz('u', 3, '{"id": 1, "a": null}'),
                     pg_temp.dbz('u', 2, '{"id": 2, "a": null}', '{"id": 2, "a": [1]}'));
SELECT pg_temp.apply('{"on_null_array": "null"}', pg_temp.dbz('u', 2, '{"id": 3, "a": null}'));
SELECT pg_temp.apply('{"on_null_array": "keep"}', pg_temp.dbz('u', 2, '{"id": 4, "a": null}'));
TABLE lengths;
DROP TABLE t CASCADE;

-- A domain that refuses NULL refuses a gap that nothing fills.
CREATE DOMAIN required AS text NOT NULL;
CREATE TABLE t (id int PRIMARY KEY, body required, size int GENERATED ALWAYS AS (length(body)) STORED, lsn pg_lsn)
    USING hudimerge WITH (ordering = 'lsn', column_versions = on);
SELECT pg_temp.apply('{}', pg_temp.wal('I', 1, '{"id": 1, "body": "kept", "size": 0}'), pg_temp.wal('U', 2, '{"id": 1}'));
SELECT pg_temp.apply('{}', pg_temp.wal('U', 3, '{"id": 2}'));
TABLE t;
DROP TABLE t;
DROP DOMAIN required;

-- A merge function needs whole records.
CREATE TABLE t (id int PRIMARY KEY, body text) USING hudimerge;
CREATE FUNCTION joined(a t, b t) RETURNS t IMMUTABLE LANGUAGE sql AS 'SELECT a.id, a.body || b.body';
ALTER TABLE t SET (merge_function = 'joined');
SELECT pg_temp.apply('{}', m, m) FROM pg_temp.wal('I', 1, '{"id": 1, "body": "ab"}') AS m;
SELECT pg_temp.apply('{}', pg_temp.wal('U', 2, '{"id": 1}'));
TABLE t;
ALTER TABLE t RESET (merge_function);
DROP FUNCTION joined;
DROP TABLE t;

-- Partitions, one with its columns in another order
CREATE TABLE t (id int PRIMARY KEY, title text, body text, lsn pg_lsn) PARTITION BY RANGE (id) USING hudimerge
    WITH (ordering = 'lsn');
CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
CREATE TABLE high (gone int, lsn pg_lsn, body text, title text, id int PRIMARY KEY) USING hudimerge
    WITH (ordering = 'lsn');
ALTER TABLE high DROP gone;
ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
SELECT pg_temp.apply('{}', pg_temp.wal('I', 1, '{"id": 1, "title": "a", "body": "one"}'),
                     pg_temp.wal('I', 2, '{"id": 12, "title": "b", "body": "two"}'),
                     pg_temp.wal('U', 3, '{"id": 11, "title": "c"}', '{"id": 1}'),
                     pg_temp.wal('U', 4, '{"id": 2, "title": "d"}', '{"id": 12}'),
                     pg_temp.wal('U', 5, '{"id": 11, "title": "e"}', '{"id": 11}'));
SELECT tableoid::regclass, * FROM t ORDER BY id;
\set VERBOSITY terse
SELECT pg_temp.apply('{}', pg_temp.wal('I', 6, '{"id": 20}'));
SELECT hudimerge.apply_messages('low', pg_temp.wal('I', 6, '{"id": 10}'), '{"format": "wal2json"}');
ALTER TABLE t RESET (column_versions);
SELECT hudimerge.apply_messages('low', pg_temp.wal('I', 6, '{"id": 3}'), '{"format": "wal2json"}');
SELECT hudimerge.apply_messages('low', pg_temp.wal('D', 6, NULL, '{"id": 10}'), '{"format": "wal2json"}');
DROP TABLE t;

-- A global key: a delete has no partition column, and a gap is filled from another partition.
CREATE TABLE t (id int NOT NULL, zone text, body text, lsn pg_lsn, PRIMARY KEY (id, zone)) PARTITION BY LIST (zone)
    USING hudimerge WITH (ordering = 'lsn', merge_key = 'id', column_versions = on);
CREATE TABLE east PARTITION OF t FOR VALUES IN ('east');
CREATE TABLE west PARTITION OF t FOR VALUES IN ('west');
SELECT pg_temp.apply('{}', pg_temp.wal('I', 1, '{"id": 1, "zone": "east", "body": "one"}'),
                     pg_temp.wal('I', 2, '{"id": 2, "zone": "west", "body": "two"}'),
                     pg_temp.wal('I', 3, '{"id": 3, "zone": "west", "body": "three"}'),
                     pg_temp.wal('U', 4, '{"id": 1, "zone": "west"}', '{"id": 1}'),
                     pg_temp.wal('U', 5, '{"id": 4, "zone": "east"}', '{"id": 2}'),
                     pg_temp.wal('D', 6, NULL, '{"id": 3}'),
                     pg_temp.wal('D', 8, NULL, '{"id": 5}'),
                     pg_temp.wal('I', 7, '{"id": 5, "zone": "west", "body": "late"}'));
SELECT tableoid::regclass, * FROM t ORDER BY id;
DROP TABLE t;

-- A late delete takes back the value that filled a gap, but leaves no NULL in a NOT NULL column.
CREATE TABLE kept (id int PRIMARY KEY, body text NOT NULL, lsn pg_lsn) USING hudimerge
    WITH (ordering = 'lsn', column_versions = on);
SELECT applied FROM hudimerge.apply_messages('kept', jsonb_build_array(
    pg_temp.wal('I', 1, '{"id": 1, "body": "first"}'), pg_temp.wal('U', 9, '{"id": 1}')),
    '{"format": "wal2json"}');
SELECT hudimerge.delete_event('kept', '{"id": 1, "lsn": "0/5"}');
TABLE kept;
INSERT INTO kept VALUES (1, 'second', '0/6');
TABLE kept;
DROP TABLE kept;

-- A default does not stand in for an unchanged value in a column merge, nor in a group.
CREATE TABLE t (id int PRIMARY KEY, body text NOT NULL DEFAULT '', noted int DEFAULT 9, note text)
    USING hudimerge WITH (column_merge = 'body: last', column_groups = 'noted: note', column_versions = on);
SELECT pg_temp.apply('{}', pg_temp.wal('I', 1, '{"id": 1, "body": "kept", "noted": 1, "note": "kept"}'),
                     pg_temp.wal('U', 2, '{"id": 1}'));
SELECT pg_temp.apply('{}', pg_temp.wal('U', 3, '{"id": 1, "noted": 2}'));
TABLE t;
DROP TABLE t;
