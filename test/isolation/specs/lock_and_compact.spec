# Compaction changes no row: it causes no serialization failure, and never waits for a row lock.

# Key 1 is in the base, key 2 in the base and the delta, and key 3 in the delta alone.
setup {
    CREATE TABLE t (id int PRIMARY KEY, ts int, n int)
        USING hudimerge WITH (ordering = 'ts', auto_compact = 'off');
    INSERT INTO t VALUES (1, 10, 100), (2, 5, 0);
}
setup { SELECT FROM hudimerge.compact('t'); }
setup { INSERT INTO t VALUES (2, 10, 200), (3, 10, 300); }
teardown { DROP TABLE t; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_snapshot { DO $$ BEGIN PERFORM count(*) FROM t; END $$; }
step a_by_index { SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; }
step a_by_bitmap { SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off; }
step a_update { WITH r AS (UPDATE t SET n = n + 1 WHERE id <= 3 RETURNING *)
    TABLE r ORDER BY id; }
step a_delete { WITH r AS (DELETE FROM t WHERE id <= 3 RETURNING *)
    TABLE r ORDER BY id; }
step a_merge { MERGE INTO t USING generate_series(1, 3) g ON id = g
    WHEN MATCHED THEN UPDATE SET n = n + 1; }
step a_conflict { INSERT INTO t SELECT g, 0, 0 FROM generate_series(1, 3) g
    ON CONFLICT (id) DO UPDATE SET n = t.n + 1 RETURNING *; }
step a_lock { SELECT * FROM t WHERE id <= 3 ORDER BY id FOR UPDATE; }
step a_lock3 { SELECT * FROM t WHERE id = 3 FOR SHARE; }
step a_update2 { UPDATE t SET n = n + 1 WHERE id = 2; }
step a_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }

session c
step base { SELECT * FROM hudimerge.read_optimized(NULL::t) WHERE id = 3; }
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# A compaction between the snapshot and the statement.
permutation a_rr a_snapshot compact a_update a_commit check
permutation a_rr a_snapshot compact a_delete a_commit check
permutation a_rr a_snapshot compact a_merge a_commit check
permutation a_rr a_snapshot compact a_conflict a_commit check
permutation a_rr a_snapshot compact a_lock a_commit check
permutation a_ser a_snapshot compact a_update a_commit check
permutation a_ser a_snapshot compact a_delete a_commit check
permutation a_ser a_snapshot compact a_merge a_commit check
permutation a_ser a_snapshot compact a_conflict a_commit check
permutation a_ser a_snapshot compact a_lock a_commit check
permutation a_rc a_snapshot compact a_update a_commit check

# After it, the transaction reads its own write, and each key once.
permutation a_rr a_snapshot compact a_update a_read a_update a_read a_commit
permutation a_rr a_snapshot compact a_delete a_read a_update a_read a_commit
permutation a_rr a_snapshot compact a_lock a_read a_update a_read a_commit
permutation a_rr a_by_index a_snapshot compact a_update a_read a_update a_read a_commit
permutation a_rr a_by_bitmap a_snapshot compact a_update a_read a_update a_read a_commit

# A compaction while rows are locked.
permutation a_rc a_update compact a_read a_commit check compact check
permutation a_rc a_update compact a_read a_rollback check compact check
permutation a_rc a_delete compact a_read a_commit check compact check
permutation a_rc a_delete compact a_read a_rollback check compact check
permutation a_rc a_lock compact a_read a_commit check compact check
permutation a_rc a_lock compact a_read a_rollback check compact check
permutation a_rr a_lock3 compact a_update a_commit check

# It still folds the keys that are not locked.
permutation a_rc a_update2 compact base a_commit check

# A statement that meets an open compaction ends the same whether that commits or not.
permutation b_begin b_compact a_rc a_update b_commit a_commit check
permutation b_begin b_compact a_rc a_update b_rollback a_commit check
permutation b_begin b_compact a_rr a_update b_commit a_commit check
permutation b_begin b_compact a_rr a_update b_rollback a_commit check
