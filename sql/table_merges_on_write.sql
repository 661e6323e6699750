-- When a mor table merges on write, and why.
SET client_min_messages = error;
CREATE FUNCTION reason(columns text, options text, afterwards text DEFAULT 'SELECT',
                       OUT because text, OUT pending bigint)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE t (k int PRIMARY KEY, %s) USING hudimerge WITH (auto_compact = off%s)',
                   columns, ', ' || options);
    EXECUTE afterwards;
    INSERT INTO t (k) VALUES (1);
    SELECT merges_on_write_because, pending_records INTO because, pending
    FROM hudimerge.tables WHERE table_name = to_regclass('t');
    DROP TABLE t CASCADE;
END $$;
CREATE FUNCTION keep(anyelement, anyelement) RETURNS anyelement IMMUTABLE LANGUAGE sql AS 'SELECT $1';
CREATE DOMAIN positive AS numeric CHECK (VALUE > 0);

SELECT name, r.* FROM (VALUES
    ('plain', 'a int, b int, CHECK (a < b)', NULL, 'CREATE INDEX ON t (a, b)'),
    ('cow', 'a int UNIQUE', 'table_type = cow', 'SELECT'),
    ('unique', 'a int UNIQUE', NULL, 'SELECT'),
    ('exclusion', 'a int, EXCLUDE (a WITH =)', NULL, 'SELECT'),
    ('referenced', 'a int REFERENCES t', NULL, 'SELECT'),
    ('unlogged', 'a int', NULL, 'ALTER TABLE t SET UNLOGGED'),
    ('row security', 'a int', NULL, 'ALTER TABLE t ENABLE ROW LEVEL SECURITY'),
    ('published', 'a int', NULL, 'CREATE PUBLICATION regress_p FOR TABLE t'),
    ('custom', 'a int', 'merge_function = keep', 'SELECT'),
    ('sum of bigint', 'a bigint', $$column_merge = 'a: sum'$$, 'SELECT'),
    ('sum of numeric', 'a numeric', $$column_merge = 'a: sum'$$, 'SELECT'),
    ('sum of numeric(4)', 'a numeric(4)', $$column_merge = 'a: sum'$$, 'SELECT'),
    ('sum of a domain', 'a positive', $$column_merge = 'a: sum'$$, 'SELECT'),
    ('checked sum', 'a numeric CHECK (a < 9)', $$column_merge = 'a: sum'$$, 'SELECT'),
    ('indexed union', 'a int[]', $$column_merge = 'a: union'$$, 'CREATE INDEX ON t (a)'),
    ('indexed max', 'a int', $$column_merge = 'a: max'$$, 'CREATE INDEX ON t (a)'),
    ('partial, one column', 'a int CHECK (a > k), b int', 'partial_update = ignore_nulls', 'CREATE INDEX ON t (k, b)'),
    ('partial, check on two', 'a int, b int, CHECK (a < b)', 'partial_update = ignore_nulls', 'SELECT'),
    ('partial, index on two', 'a int, b int', 'partial_update = ignore_nulls', 'CREATE INDEX ON t (a, b)'),
    ('partial, generated', 'a int, b int GENERATED ALWAYS AS (a + 1) STORED', 'partial_update = ignore_nulls', 'SELECT'),
    ('partial, too wide', 'a text', 'partial_update = ignore_nulls', 'ALTER TABLE t ALTER a SET STORAGE plain')
) AS cases (name, columns, options, afterwards), reason(columns, options, afterwards) r;

DROP PUBLICATION regress_p;
DROP FUNCTION reason, keep;
DROP DOMAIN positive;
