# An upsert to a row that a statement has locked waits, and then merges with what that left.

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
step a_update { WITH r AS (UPDATE t SET n = n + 1 WHERE id <= 3 RETURNING *)
    TABLE r ORDER BY id; }
step a_delete { WITH r AS (DELETE FROM t WHERE id <= 3 RETURNING *)
    TABLE r ORDER BY id; }
step a_merge { MERGE INTO t USING generate_series(1, 3) g ON id = g
    WHEN MATCHED THEN UPDATE SET n = n + 1; }
step a_conflict { INSERT INTO t SELECT g, 0, 0 FROM generate_series(1, 3) g
    ON CONFLICT (id) DO UPDATE SET n = t.n + 1 RETURNING *; }
step a_lock { SELECT * FROM t WHERE id <= 3 ORDER BY id FOR UPDATE; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_send1 { INSERT INTO t VALUES (1, 20, 1000); }
step b_send2 { INSERT INTO t VALUES (2, 20, 2000); }
step b_send3 { INSERT INTO t VALUES (3, 20, 3000); }
step b_late { INSERT INTO t VALUES (2, 7, -1), (3, 7, -1); }
step b_other { INSERT INTO t VALUES (4, 20, 4000); }
step b_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t; }
step b_commit { COMMIT; }

session c
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# Each statement, each level, and each place where a key can be.
permutation a_rc a_update b_send1 a_commit check
permutation a_rr a_update b_send2 a_commit check
permutation a_ser a_update b_send3 a_commit check
permutation a_rc a_delete b_send2 a_commit check
permutation a_rr a_delete b_send3 a_commit check
permutation a_ser a_delete b_send1 a_commit check
permutation a_rc a_merge b_send3 a_commit check
permutation a_rr a_merge b_send1 a_commit check
permutation a_ser a_merge b_send2 a_commit check
permutation a_rc a_conflict b_send1 a_commit check
permutation a_rr a_conflict b_send2 a_commit check
permutation a_ser a_conflict b_send3 a_commit check
permutation a_rc a_lock b_send2 a_commit check
permutation a_rr a_lock b_send3 a_commit check
permutation a_ser a_lock b_send1 a_commit check

# A late record loses to an updated row, but not to a deleted one, which is forgotten.
permutation a_rc a_update b_late a_commit check
permutation a_rc a_update b_late a_rollback check
permutation a_rc a_delete b_late a_commit check
permutation a_rc a_delete b_late a_rollback check

# A record sent before the lock was taken waits when it commits, and arrives after the update.
permutation b_begin b_send3 a_rc a_update b_commit a_commit check
permutation b_begin b_send3 a_rc a_delete b_commit a_commit check
permutation b_begin b_send3 a_rc a_lock b_commit a_commit check

# Other keys, readers and compaction go on.
permutation a_rc a_update b_other compact b_read a_commit check
permutation a_rc a_delete b_other compact b_read a_commit check
permutation a_rc a_lock b_other compact b_read a_commit check
