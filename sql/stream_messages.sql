-- apply_changes() and apply_messages(): envelopes, positions, names and options.
SET DateStyle = ISO;
CREATE TABLE t (id int PRIMARY KEY, name text, lsn pg_lsn) USING hudimerge WITH (ordering = 'lsn');
CREATE FUNCTION pg_temp.apply(format text, messages jsonb, options jsonb DEFAULT '{}') RETURNS text
    LANGUAGE sql AS $$
    SELECT hudimerge.apply_messages('t', messages, options || jsonb_build_object('format', format))::text $$;
\set SHOW_CONTEXT never

-- wal2json: marks are skipped, a changed key is deleted, and a truncate hides what came before it.
SELECT pg_temp.apply('wal2json', '[
    {"action": "B"},
    {"action": "I", "lsn": "0/30", "columns": [{"name": "id", "value": 1}, {"name": "name", "value": "a"}]},
    {"action": "U", "lsn": "1/40", "identity": [{"name": "id", "value": 1}],
     "columns": [{"name": "id", "value": 2}, {"name": "name", "value": "b"}]},
    {"action": "I", "lsn": "0/50", "columns": [{"name": "id", "value": 3}, {"name": "name", "value": null}]},
    {"action": "D", "lsn": "0/60", "identity": [{"name": "id", "value": 3}]},
    {"action": "T", "lsn": "0/20"},
    {"action": "I", "lsn": "0/10", "columns": [{"name": "id", "value": 4}, {"name": "name", "value": "d"}]},
    {"action": "M", "prefix": "p", "content": "c"},
    {"action": "C"}]');
TABLE t;

-- One message, none, and NULL.
SELECT pg_temp.apply('debezium', '{"op": "c", "source": {"lsn": 99}, "after": {"ID": 5, "Name": "e"}}'),
       pg_temp.apply('debezium', '[]'), pg_temp.apply('debezium', 'null'), pg_temp.apply('debezium', NULL);

-- A snapshot row loses to every change, unless it keeps its position.
DROP TABLE t;
CREATE TABLE t (id int PRIMARY KEY, name text, lsn pg_lsn) USING hudimerge WITH (ordering = 'lsn');
SELECT pg_temp.apply('debezium', '[
    {"op": "u", "source": {"lsn": 16}, "after": {"id": 1, "name": "changed"}},
    {"op": "r", "source": {"lsn": 32}, "after": {"id": 1, "name": "snapshot"}},
    {"op": "c", "source": {"lsn": 32, "snapshot": "last"}, "after": {"id": 1, "name": "snapshot"}},
    {"op": "r", "source": {"lsn": null, "snapshot": "incremental"}, "after": {"id": 2, "name": "snapshot"}}]');
SELECT * FROM t ORDER BY id;
SELECT pg_temp.apply('debezium', '{"op": "r", "source": {"lsn": 32}, "after": {"id": 1, "name": "snapshot"}}',
                     '{"snapshot_position": "as_sent"}');
SELECT * FROM t ORDER BY id;

-- Sources, and several tables in one
CREATE TABLE inbox (message json, as_text text, as_jsonb jsonb, n int);
INSERT INTO inbox SELECT m::json, m, m::jsonb FROM (
    SELECT format('{"op": "c", "source": {"schema": "s", "table": "%s", "lsn": 64}, "after": {"id": %s, "name": "%1$s"}}',
                  name, n + 10)
    FROM unnest('{one,Two,a.b}'::text[]) WITH ORDINALITY AS u (name, n)
    UNION ALL SELECT NULL) AS messages (m);
SELECT * FROM hudimerge.apply_changes('t', 'inbox', '{"format": "debezium"}');
SELECT * FROM hudimerge.apply_changes('t', 'inbox', '{"format": "debezium", "source_table": "s.Two"}');
SELECT * FROM hudimerge.apply_changes('t', 'inbox',
    '{"format": "debezium", "column": "as_text", "source_table": ["s.one", "s.\"a.b\""]}');
SELECT * FROM hudimerge.apply_changes('t', 'inbox',
    '{"format": "debezium", "column": "as_jsonb", "source_table": "other.one"}');
SELECT * FROM t WHERE id > 10 ORDER BY id;

-- Bad calls
SELECT hudimerge.apply_changes('t', 'inbox', '{"format": "debezium", "column": "n"}');
SELECT hudimerge.apply_changes('t', 't', '{"format": "debezium"}');
SELECT hudimerge.apply_changes('t', NULL, '{"format": "debezium"}');
SELECT hudimerge.apply_changes('inbox', 'inbox', '{"format": "debezium"}');
SELECT hudimerge.apply_messages(NULL, '[]', '{"format": "debezium"}');
SELECT hudimerge.apply_messages('t', '[]', '{}');
SELECT hudimerge.apply_messages('t', '[]', '[]');
SELECT pg_temp.apply('maxwell', '[]');
SELECT pg_temp.apply('debezium', '[]', '{"on_eror": "reject"}');
SELECT pg_temp.apply('debezium', '[]', '{"on_error": true}');
SELECT pg_temp.apply('debezium', '[]', '{"source_table": "t"}');
SELECT pg_temp.apply('debezium', '[]', '{"column": "message"}');

-- Bad messages
CREATE FUNCTION pg_temp.failure(format text, message jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN pg_temp.apply(format, jsonb_build_array(message));
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
\pset tuples_only on
\pset format unaligned
SELECT pg_temp.failure('debezium', message::jsonb) FROM (VALUES
    ('7'), ('[]'), ('{}'), ('{"id": 1, "name": "flattened"}'), ('{"payload": 1}'), ('{"op": "x"}'),
    ('{"op": "c"}'), ('{"op": "d", "after": {"id": 1}}'), ('{"op": "c", "after": [1]}'),
    ('{"op": "c", "after": {"id": 1, "name": ""}}'),
    ('{"op": "c", "source": {"lsn": -1}, "after": {"id": 1}}'),
    ('{"op": "c", "source": {"lsn": 1}, "after": {"name": ""}}'),
    ('{"op": "d", "source": {"lsn": 1}, "before": {"id": null}}'),
    ('{"op": "c", "source": {"lsn": 1}, "after": {"id": 1, "age": 3}}'),
    ('{"op": "c", "source": {"lsn": 1}, "after": {"id": 1, "NAME": "", "Name": ""}}'),
    ('{"op": "c", "source": {"lsn": 1}, "after": {"id": 1, "name": "", "lsn": 1}}'),
    ('{"op": "c", "source": {"file": "bin.1", "pos": 4}, "after": {"id": 1}}')) AS bad (message);
SELECT pg_temp.failure('wal2json', message::jsonb) FROM (VALUES
    ('{"change": []}'), ('{"action": "X"}'), ('{"action": "D", "lsn": "0/1"}'),
    ('{"action": "I", "lsn": "0/1", "columns": [{"name": "id"}]}'),
    ('{"action": "I", "lsn": "one", "columns": []}'), ('{"action": "T"}')) AS bad (message);

-- Whatever PostgreSQL does not take for JSON is not taken here.
SELECT DISTINCT pg_temp.failure('debezium', to_jsonb(text)) FROM unnest(ARRAY[
    '{', '{"a"}', '{"a": 1,}', '{"a": 1 "b": 2}', '{1: 2}', '[1,]', '[1}', '{} {}', 'nul', '{"a": "\x"}',
    '{"a": 01}', ',', '{"a":}']) AS text;
SELECT pg_temp.failure('debezium', to_jsonb(repeat('[', 1000000)));
\pset tuples_only off
\pset format aligned

-- An error names the message and the field.
\set SHOW_CONTEXT errors
SELECT hudimerge.apply_messages('t', '[null, {"op": "c", "source": {"lsn": 1}, "after": {"Id": "one"}}]',
                                '{"format": "debezium"}');
\set SHOW_CONTEXT never

-- New columns, whose names and types stay data
TRUNCATE t;
SELECT pg_temp.apply('debezium', '{"op": "c", "source": {"lsn": 1}, "after": {"id": 1, "name": "a", "x": 1}}',
                     '{"on_new_column": "ignore"}');
SELECT pg_temp.apply('debezium', '{"op": "c", "source": {"lsn": 2},
    "after": {"id": 2, "name": "b", "NAME": true, "x\" int; --": "y", "untyped": null}}', '{"on_new_column": "add"}');
SELECT * FROM t ORDER BY id;
SELECT pg_temp.failure('debezium', '{"op": "c", "source": {"lsn": 3}, "after": {"id": 3, "Name": "c"}}');
ALTER TABLE t DROP "NAME", DROP "x"" int; --";
CREATE FUNCTION pg_temp.add(name text, type text, value text) RETURNS text LANGUAGE sql AS $$
    SELECT pg_temp.apply('wal2json', format('{"action": "I", "lsn": "0/9", "columns": [{"name": "id", "value": 3},
        {"name": "name", "value": "c"}, %s]}', jsonb_build_object('name', name, 'type', type, 'value', value))::jsonb,
        '{"on_new_column": "add"}') $$;
\set VERBOSITY sqlstate
SELECT pg_temp.add('price', 'int, DROP COLUMN name', '1');
SELECT pg_temp.add('price', 'no_such_type', '1');
SELECT pg_temp.add(repeat('long', 16), 'int', '1');
SELECT pg_temp.add('', 'int', '1');
SELECT pg_temp.add('_hoodie_is_deleted', 'boolean', 'true');
\set VERBOSITY default
SELECT pg_temp.add('price', 'numeric(6,2)', '1.5');
SELECT * FROM t ORDER BY id;
DROP TABLE t, inbox;

-- MySQL's file, position and row
CREATE TABLE t (id int PRIMARY KEY, v text, at numeric) USING hudimerge WITH (ordering = 'at');
SELECT pg_temp.apply('debezium', jsonb_agg(jsonb_build_object(
           'op', 'u', 'after', jsonb_build_object('id', id, 'v', v),
           'source', jsonb_build_object('db', 'shop', 'table', 't', 'file', file, 'pos', pos, 'row', n))),
       '{"source_table": "shop.t"}')
FROM (VALUES (1, 'wins', 'bin.1000000', 4, 0), (1, 'loses', 'bin.999999', 9000000000, 7),
             (2, 'wins', 'bin.000003', 154, 10), (2, 'loses', 'bin.000003', 154, 9)) AS m (id, v, file, pos, n);
SELECT * FROM t ORDER BY id;
DROP TABLE t;

-- A position goes only where it fits.  Other ordering columns come from the message.
CREATE TABLE t (id int PRIMARY KEY, at date) USING hudimerge WITH (ordering = 'at');
SELECT pg_temp.apply('debezium', '{"op": "c", "source": {"lsn": 1}, "after": {"id": 1}}');
DROP TABLE t;
CREATE TABLE t (id int PRIMARY KEY, version bigint, lsn bigint) USING hudimerge WITH (ordering = 'version, lsn');
SELECT pg_temp.apply('debezium', '[
    {"op": "u", "source": {"lsn": 1}, "after": {"id": 1, "version": 2}},
    {"op": "d", "source": {"lsn": 2}, "before": {"id": 1, "version": 1}}]');
SELECT pg_temp.apply('debezium', '{"op": "d", "source": {"lsn": 3}, "before": {"id": 1}}');
TABLE t;
DROP TABLE t;

-- Under commit time messages apply in input order.  wal2json's bytes have no prefix, but a domain's do.
CREATE DOMAIN blob AS bytea;
CREATE TABLE t (id int PRIMARY KEY, a bytea, b blob, c int[]) USING hudimerge;
INSERT INTO t VALUES (9);
SELECT pg_temp.apply('wal2json', '[
    {"action": "T"},
    {"action": "D", "identity": [{"name": "id", "value": 1}]},
    {"action": "I", "columns": [{"name": "id", "value": 1}, {"name": "a", "value": "00ff"},
        {"name": "b", "value": "\\x01"}, {"name": "c", "value": "{{1},{2}}"}]},
    {"action": "I", "columns": [{"name": "id", "value": "2"}, {"name": "a", "value": ""},
        {"name": "b", "value": null}, {"name": "c", "value": null}]},
    {"action": "D", "identity": [{"name": "id", "value": 2}]}]');
TABLE t;
DROP TABLE t;
DROP DOMAIN blob;

-- The session's settings do not change what a message means, and are as they were after an error.
CREATE TABLE t (id int PRIMARY KEY, at timestamptz, tags text[]) USING hudimerge;
SET timezone = 'Asia/Tokyo';
SET array_nulls = off;
SELECT pg_temp.apply('wal2json', '{"action": "I", "columns": [{"name": "id", "value": 1},
    {"name": "at", "value": "2024-01-02 03:04:05"}, {"name": "tags", "value": "{a,NULL}"}]}');
SELECT pg_temp.apply('debezium', '{"op": "c", "after": {"id": 2, "at": "2024-01-02T03:04:05", "tags": ["a", null]}}');
SELECT pg_temp.apply('debezium', '{"op": "c", "after": {"id": 3, "at": "never", "tags": null}}');
SELECT id, to_json(at) AS at, tags, '{NULL}'::text[] AS literal FROM t ORDER BY id;
RESET timezone;
RESET array_nulls;
DROP TABLE t;

-- forget() finds a rejected message that came as a JSON string.
CREATE TABLE t (id int PRIMARY KEY, n int) USING hudimerge;
SELECT hudimerge.apply_messages('t', to_jsonb('{"op": "c", "after": {"id": 1, "n": "x"}}'::text),
    '{"format": "debezium", "on_error": "reject"}');
SELECT hudimerge.forget('t', '{"id": 1}');
DROP TABLE t;
