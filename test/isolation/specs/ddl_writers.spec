# DDL that folds waits for open writers, so that it takes their records in too.

setup
{
    CREATE DOMAIN amount AS int;
    CREATE TABLE t (id int PRIMARY KEY, ts int, n amount) USING hudimerge WITH (auto_compact = off);
    INSERT INTO t VALUES (1, 9, 1);
}

teardown
{
    SET client_min_messages = warning;
    DROP PUBLICATION IF EXISTS regress_ddl_writers;
    DROP TABLE IF EXISTS child, t;
    DROP DOMAIN amount;
}

session writer
step send   { BEGIN; INSERT INTO t VALUES (1, 5, 2), (2, 5, 3); }
step commit { COMMIT; }

session ddl
step set_rule  { ALTER TABLE t SET (ordering = ts); }
step index     { CREATE UNIQUE INDEX ON t (n); }
step reference { CREATE TABLE child (id int REFERENCES t); }
step domain    { ALTER DOMAIN amount ADD CHECK (VALUE > 0); }
step publish   { CREATE PUBLICATION regress_ddl_writers FOR TABLE t; }
step analyse   { ALTER TABLE t ALTER n SET STATISTICS 10, SET (autovacuum_enabled = off); }
step base      { SELECT * FROM hudimerge.read_optimized(NULL::t) ORDER BY id; }

# Afterwards the base holds both records.
permutation send set_rule commit base
permutation send index commit base
permutation send reference commit base
permutation send domain commit base
permutation send publish commit base

# This neither waits nor folds.
permutation send analyse commit base
