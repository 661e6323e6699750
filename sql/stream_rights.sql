-- Messages meet rights, row security, triggers and constraints as an INSERT's rows do.
\set VERBOSITY terse
CREATE ROLE regress_streamer;
CREATE TABLE t (id int PRIMARY KEY, tenant text, body text, lsn bigint) USING hudimerge WITH (ordering = 'lsn');
CREATE TABLE inbox (message jsonb);
CREATE FUNCTION apply_one(op text, lsn int, new jsonb, old jsonb DEFAULT NULL, options jsonb DEFAULT '{}')
    RETURNS text LANGUAGE sql AS $$
    SELECT hudimerge.apply_messages('t',
        jsonb_build_object('op', op, 'source', jsonb_build_object('lsn', lsn), 'after', new, 'before', old),
        options || '{"format": "debezium"}')::text $$;
\set as_streamer 'SET ROLE regress_streamer'

:as_streamer; SELECT apply_one('c', 1, '{"id": 1, "tenant": "mine", "body": "a"}'); RESET ROLE;
GRANT INSERT ON t TO regress_streamer;
:as_streamer; SELECT apply_one('u', 1, '{"id": 1}', options => '{"on_error": "reject"}'); RESET ROLE;
SELECT hudimerge.options('t') ? 'column_versions' AS was_altered;
GRANT UPDATE ON t TO regress_streamer;
:as_streamer;
SELECT apply_one('c', 1, '{"id": 1, "tenant": "mine", "body": "a"}');
SELECT apply_one('u', 2, '{"id": 1, "tenant": "mine"}');
SELECT apply_one('u', 3, '{"id": 1, "extra": 1}', options => '{"on_new_column": "add"}');
SELECT apply_one('d', 3, NULL, '{"id": 1}');
SELECT apply_one('u', 3, '{"id": 2}', '{"id": 1}');
SELECT apply_one('t', 3, NULL);
SELECT hudimerge.apply_changes('t', 'inbox', '{"format": "debezium"}');
RESET ROLE;
BEGIN READ ONLY;
SELECT apply_one('d', 3, NULL, '{"id": 1}');
ROLLBACK;
TABLE t;

-- Another tenant's row can be neither written, replaced, deleted nor copied from.
GRANT SELECT, DELETE ON t TO regress_streamer;
INSERT INTO t VALUES (5, 'theirs', 'secret', 1);
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON t USING (tenant = 'mine');
:as_streamer;
SELECT apply_one('c', 4, '{"id": 2, "tenant": "theirs", "body": "b"}');
SELECT apply_one('u', 4, '{"id": 5, "tenant": "mine", "body": "b"}');
SELECT apply_one('d', 4, NULL, '{"id": 5}');
SELECT apply_one('u', 4, '{"id": 6, "tenant": "mine", "body": "__debezium_unavailable_value"}', '{"id": 5}');
SELECT apply_one('u', 4, '{"id": 1, "body": "b"}');
RESET ROLE;
SELECT * FROM t ORDER BY id;

-- Under commit time a truncate is a DELETE, which row security would cut short.
DROP TABLE t;
CREATE TABLE t (id int PRIMARY KEY) USING hudimerge;
GRANT ALL ON t TO regress_streamer;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
:as_streamer; SELECT apply_one('t', 1, NULL); RESET ROLE;
DROP TABLE t;

-- Triggers, constraints and foreign keys
CREATE TABLE owners (name text PRIMARY KEY);
INSERT INTO owners VALUES ('ADA');
CREATE TABLE t (id int PRIMARY KEY, owner text REFERENCES owners, n int NOT NULL CHECK (n > 0), lsn bigint)
    USING hudimerge WITH (ordering = 'lsn');
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.owner := upper(NEW.owner);
    RETURN CASE WHEN NEW.id <> 13 THEN NEW END;
END $$;
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_LEVEL = 'ROW' THEN
        RAISE NOTICE 'row %', NEW;
    ELSE
        RAISE NOTICE '% records, % rows', (SELECT count(*) FROM sent), (SELECT count(*) FROM t);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER shout BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION shout();
CREATE TRIGGER tell_row AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION tell();
CREATE TRIGGER tell AFTER INSERT ON t REFERENCING NEW TABLE AS sent EXECUTE FUNCTION tell();
INSERT INTO inbox
SELECT jsonb_build_object('op', 'c', 'source', jsonb_build_object('lsn', n),
                          'after', jsonb_build_object('id', id, 'owner', 'ada', 'n', n))
FROM (VALUES (1, 1), (13, 2), (1, 3)) AS m (id, n);
SELECT * FROM hudimerge.apply_changes('t', 'inbox', '{"format": "debezium"}');
DROP TRIGGER tell_row ON t;
DROP TRIGGER tell ON t;

INSERT INTO inbox
SELECT jsonb_build_object('op', 'c', 'source', '{"lsn": 9}'::jsonb,
                          'after', jsonb_build_object('id', id, 'owner', owner, 'n', n))
FROM (VALUES (2, 'bob', 1), (3, 'ada', 0), (4, 'ada', 4), (5, 'ada', NULL)) AS m (id, owner, n);
SELECT * FROM hudimerge.apply_changes('t', 'inbox', '{"format": "debezium"}');
SELECT * FROM hudimerge.apply_changes('t', 'inbox', '{"format": "debezium", "on_error": "reject"}');
SELECT record->'after' AS after, sqlstate FROM hudimerge.rejected('t');
SELECT * FROM t ORDER BY id;

-- A column that a rejected message added is taken back with it.
SELECT apply_one('c', 10, '{"id": 6, "owner": null, "n": 0, "extra": 1}', NULL,
                 '{"on_new_column": "add", "on_error": "reject"}');
SELECT * FROM t WHERE false;

-- A shard's lookup fires statement triggers, so it is not for those who may only read.
REVOKE ALL ON t FROM regress_streamer;
GRANT SELECT ON t TO regress_streamer;
SET ROLE regress_streamer;
SELECT hudimerge.stored_key('t', '{}');
RESET ROLE;

DROP TABLE t, owners, inbox;
DROP FUNCTION apply_one, shout, tell;
DROP ROLE regress_streamer;
