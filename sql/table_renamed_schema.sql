-- A sorted table stays sorted if the extension's schema is renamed.
BEGIN;
CREATE TABLE renamed_schema (k int PRIMARY KEY) USING hudimerge WITH (base_layout = sorted);
ALTER SCHEMA hudimerge RENAME TO elsewhere;
-- This makes the backend look at the table afresh.
GRANT SELECT ON renamed_schema TO PUBLIC;
SELECT * FROM elsewhere.table_layout('renamed_schema');
ROLLBACK;
