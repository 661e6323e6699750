\echo Use "CREATE EXTENSION hudimerge" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;

-- The schema is no member of the extension, because a dump of the database creates it first.
DO $$
BEGIN
    IF to_regnamespace('hudimerge') IS NULL THEN
        CREATE SCHEMA hudimerge;
        ALTER EXTENSION hudimerge DROP SCHEMA hudimerge;
    END IF;
END
$$;
GRANT USAGE ON SCHEMA hudimerge TO PUBLIC;

-- The objects are in schema hudimerge, but the extension is on record as being in pg_catalog.  A dump
-- of chosen tables creates the extension in its schema and does not create that schema, so it has
-- to be one that every database has.
UPDATE pg_extension SET extnamespace = 'pg_catalog'::regnamespace WHERE extname = 'hudimerge';
DELETE FROM pg_depend
WHERE classid = 'pg_extension'::regclass AND refclassid = 'pg_namespace'::regclass
  AND objid = (SELECT oid FROM pg_extension WHERE extname = 'hudimerge');
