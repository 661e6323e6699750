
-- Storage shared by all hudimerge tables of a database.  Only the library reads and writes it, and
-- it finds the relations by name and their columns by position: see src/storage/side_table.h.

CREATE TABLE hudimerge.generations (
    relid int8 NOT NULL,
    generation int8 NOT NULL
) USING heap;
CREATE INDEX generations_index ON hudimerge.generations (relid);
COMMENT ON TABLE hudimerge.generations IS 'internal: how often each table was truncated or rewritten';

CREATE TABLE hudimerge.delta (
    store int8 NOT NULL,
    tag int8 NOT NULL,
    xid int8 NOT NULL,
    instant int8 NOT NULL,
    step int8 NOT NULL,
    sent_at timestamptz NOT NULL,
    written_at timestamptz NOT NULL,
    payload bytea NOT NULL
) USING heap;
CREATE INDEX delta_index ON hudimerge.delta (store, tag);
COMMENT ON TABLE hudimerge.delta IS 'internal: headers of runs, and pending records outside runs';

CREATE TABLE hudimerge.blocks (
    run int8 NOT NULL,
    part int8 NOT NULL,
    store int8 NOT NULL,
    payload bytea NOT NULL
) USING heap;
CREATE INDEX blocks_index ON hudimerge.blocks (run, part);
COMMENT ON TABLE hudimerge.blocks IS 'internal: the runs that release 1.0 wrote';

CREATE TABLE hudimerge.commits (
    store int8 NOT NULL,
    action int8 NOT NULL,
    xid int8 NOT NULL,
    instant int8 NOT NULL,
    committed_at timestamptz NOT NULL,
    records int8 NOT NULL,
    ungated boolean NOT NULL,
    message text
) USING heap;
CREATE INDEX commits_index ON hudimerge.commits (store, action, xid);
COMMENT ON TABLE hudimerge.commits IS 'internal: the instants of pending records, and the last compaction';

CREATE TABLE hudimerge.marks (
    relid int8 NOT NULL,
    hash int8 NOT NULL,
    deleted_at timestamptz,
    payload bytea NOT NULL
) USING heap;
CREATE INDEX marks_index ON hudimerge.marks (relid, hash);
COMMENT ON TABLE hudimerge.marks IS 'internal: tombstones and column versions';

CREATE UNLOGGED TABLE hudimerge.unlogged_marks (LIKE hudimerge.marks) USING heap;
CREATE INDEX unlogged_marks_index ON hudimerge.unlogged_marks (relid, hash);
COMMENT ON TABLE hudimerge.unlogged_marks IS 'internal: marks of unlogged and temporary tables';

CREATE TABLE hudimerge.history (
    relid int8 NOT NULL,
    last_instant int8 NOT NULL,
    xid int8 NOT NULL,
    first_instant int8 NOT NULL,
    filter bytea NOT NULL,
    payload bytea NOT NULL
) USING heap;
CREATE INDEX history_index ON hudimerge.history (relid, last_instant, xid);
-- A block that is about one key has that key's hash in place of its first instant.
CREATE INDEX history_key_index ON hudimerge.history (first_instant);
COMMENT ON TABLE hudimerge.history IS 'internal: folded records, and the rows that writes replaced';

CREATE TABLE hudimerge.moments (
    relid int8 NOT NULL,
    kind int8 NOT NULL,
    instant int8 NOT NULL,
    xid int8 NOT NULL,
    at timestamptz NOT NULL,
    records int8 NOT NULL,
    action "char" NOT NULL,
    name text
) USING heap;
CREATE INDEX moments_index ON hudimerge.moments (relid, kind, instant);
CREATE INDEX moments_xid_index ON hudimerge.moments (xid);
COMMENT ON TABLE hudimerge.moments IS 'internal: the starts, commits and savepoints of histories';

CREATE TABLE hudimerge.floors (
    relid int8 NOT NULL,
    logged_at int8 NOT NULL,
    xid int8 NOT NULL,
    payload bytea NOT NULL
) USING heap;
CREATE INDEX floors_index ON hudimerge.floors (relid, logged_at);
COMMENT ON TABLE hudimerge.floors IS 'internal: the ordering values that truncate_event was given';

CREATE UNLOGGED TABLE hudimerge.unlogged_floors (LIKE hudimerge.floors) USING heap;
CREATE INDEX unlogged_floors_index ON hudimerge.unlogged_floors (relid, logged_at);
COMMENT ON TABLE hudimerge.unlogged_floors IS 'internal: floors of unlogged and temporary tables';

CREATE TABLE hudimerge.rejections (
    relid int8 NOT NULL,
    rejected_at int8 NOT NULL,
    format int NOT NULL,
    row_type oid NOT NULL,
    sqlstate text NOT NULL,
    message text NOT NULL,
    record jsonb NOT NULL
) USING heap;
CREATE INDEX rejections_index ON hudimerge.rejections (relid, rejected_at);
COMMENT ON TABLE hudimerge.rejections IS 'internal: the records that on_error = reject set aside';

-- Large payloads go out of line, so that a search can pass over them.
ALTER TABLE hudimerge.history ALTER filter SET STORAGE PLAIN, ALTER payload SET STORAGE EXTERNAL;

-- Blocks fill a page, and are neither compressed nor moved out of line.
ALTER TABLE hudimerge.delta ALTER payload SET STORAGE EXTERNAL;
ALTER TABLE hudimerge.blocks ALTER payload SET STORAGE EXTERNAL;

CREATE FUNCTION hudimerge.guard_storage() RETURNS trigger
    AS 'MODULE_PATHNAME', 'hm_sql_guard_storage' LANGUAGE c;
COMMENT ON FUNCTION hudimerge.guard_storage() IS 'internal: keeps SQL from changing the storage';

DO $$
DECLARE
    name text;
    grantee text;
BEGIN
    -- Everything in the delta dies young, and dead index entries slow every reader.  Cutting a
    -- relation short takes a lock that would cancel standbys' queries on every table.
    FOREACH name IN ARRAY '{generations,delta,blocks,commits,marks,unlogged_marks}'::text[] LOOP
        EXECUTE pg_catalog.format(
            'ALTER TABLE hudimerge.%I SET (toast_tuple_target = %s, autovacuum_vacuum_threshold = 500,
                 autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = off,
                 toast.vacuum_truncate = off)',
            name, pg_catalog.current_setting('block_size')::int - 32);
    END LOOP;
    FOREACH name IN ARRAY '{floors,unlogged_floors,rejections}'::text[] LOOP
        EXECUTE pg_catalog.format(
            'ALTER TABLE hudimerge.%I SET (vacuum_truncate = off, toast.vacuum_truncate = off)', name);
    END LOOP;

    FOREACH name IN ARRAY '{generations,delta,blocks,commits,marks,unlogged_marks,history,moments,
                            floors,unlogged_floors,rejections}'::text[]
    LOOP
        EXECUTE pg_catalog.format(
            'CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON hudimerge.%1$I
                 FOR EACH STATEMENT EXECUTE FUNCTION hudimerge.guard_storage();
             CREATE TRIGGER ignore_replicated BEFORE INSERT ON hudimerge.%1$I
                 FOR EACH ROW EXECUTE FUNCTION hudimerge.guard_storage();
             ALTER TABLE hudimerge.%1$I ENABLE REPLICA TRIGGER ignore_replicated', name);

        -- Default privileges must not open one user's records to another.
        FOR grantee IN
            SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
            FROM pg_catalog.pg_class c, pg_catalog.aclexplode(c.relacl) a
            WHERE c.oid = ('hudimerge.' || name)::regclass AND a.grantee <> c.relowner
        LOOP
            EXECUTE pg_catalog.format('REVOKE ALL ON hudimerge.%I FROM %s', name, grantee);
        END LOOP;
    END LOOP;
END
$$;
