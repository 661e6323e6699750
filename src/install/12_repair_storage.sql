-- More storage, of the same kind: see src/storage/floor.h and src/storage/rejected.h.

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

DO $$
DECLARE
    name text;
    grantee text;
BEGIN
    FOREACH name IN ARRAY '{floors,unlogged_floors,rejections}'::text[] LOOP
        EXECUTE pg_catalog.format(
            'ALTER TABLE hudimerge.%1$I SET (vacuum_truncate = off, toast.vacuum_truncate = off);
             CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON hudimerge.%1$I
                 FOR EACH STATEMENT EXECUTE FUNCTION hudimerge.guard_storage();
             CREATE TRIGGER ignore_replicated BEFORE INSERT ON hudimerge.%1$I
                 FOR EACH ROW EXECUTE FUNCTION hudimerge.guard_storage();
             ALTER TABLE hudimerge.%1$I ENABLE REPLICA TRIGGER ignore_replicated', name);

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

