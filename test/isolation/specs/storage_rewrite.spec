# What a backend has merged is not reused once VACUUM FULL has moved the stored records, and a
# table that merges on write never shows a key twice to an old snapshot.

setup
{
    CREATE TABLE filler (k int PRIMARY KEY, v int) USING hudimerge WITH (auto_compact = 'off');
    CREATE TABLE t (k int PRIMARY KEY, v int) USING hudimerge WITH (auto_compact = 'off');
    CREATE TABLE cow (k int PRIMARY KEY, v int) USING hudimerge WITH (table_type = 'cow');
    INSERT INTO filler SELECT i, i FROM generate_series(1, 512) i;
    INSERT INTO t SELECT i, i FROM generate_series(1, 5000) i;
    INSERT INTO cow VALUES (1, 1);
}
setup { DROP TABLE filler; }
teardown { DROP TABLE t, cow; }

session a
setup { SET enable_seqscan = off; }
step a_read { SELECT count(*) FROM (SELECT * FROM t ORDER BY k) AS ordered; }
step a_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step a_delete { DELETE FROM t WHERE k > 0 AND v = 600 RETURNING *; }
step a_upsert { INSERT INTO cow VALUES (1, 2); }
step a_end { COMMIT; }

session b
step b_vacuum { VACUUM FULL hudimerge.blocks; }
step b_delete { DELETE FROM cow; }

permutation a_read a_begin b_vacuum a_delete a_end
permutation a_begin b_delete a_upsert a_end
