# A key with no base row is locked and kept unique like any other.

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
step a_begin { BEGIN; }
step a_update { UPDATE t SET n = n + 1 WHERE id = 3; }
step a_share { SELECT * FROM t WHERE id = 3 FOR SHARE; }
step a_key_share { SELECT * FROM t WHERE id = 3 FOR KEY SHARE; }
step a_delete { DELETE FROM t WHERE id = 3; }
step a_onto3 { UPDATE t SET id = 3 WHERE id = 1; }
step a_onto4 { UPDATE t SET id = 4 WHERE id = 1; }
step a_new { INSERT INTO t VALUES (4, 10, 1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1; }
step a_merge { MERGE INTO t USING (VALUES (4)) s (k) ON id = k
    WHEN NOT MATCHED THEN INSERT VALUES (k, 10, 1); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_update { UPDATE t SET n = n + 10 WHERE id = 3; }
step b_share { SELECT * FROM t WHERE id = 3 FOR SHARE; }
step b_delete { DELETE FROM t WHERE id = 3; }
step b_nothing { INSERT INTO t VALUES (3, 1, -1) ON CONFLICT DO NOTHING; }
step b_new { INSERT INTO t VALUES (4, 10, 10) ON CONFLICT (id) DO UPDATE SET n = t.n + 10; }
step b_send4 { INSERT INTO t VALUES (4, 10, 4000); }
step b_commit { COMMIT; }

session c
step c_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t; }
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# Writers queue.
permutation a_begin a_update b_update a_commit check
permutation a_begin a_update b_update a_rollback check
permutation a_begin a_share b_update a_commit check
permutation a_begin a_key_share b_delete a_commit check

# Locks that do not conflict on a heap do not here, before compaction or after it.
permutation a_begin a_share b_share a_commit check
permutation a_begin a_key_share b_update a_commit check
permutation compact a_begin a_share b_share a_commit check
permutation compact a_begin a_key_share b_update a_commit check

# An insertion waits to learn whether the key was deleted.
permutation a_begin a_delete b_nothing a_commit check
permutation a_begin a_delete b_nothing a_rollback check

# A pending key is taken.
permutation a_onto3 check

# Two insertions of a new key.
permutation a_begin a_new b_new a_commit check
permutation a_begin a_new b_new a_rollback check

# A record for a key that a statement has just made waits, and then wins the tie.
permutation a_begin a_new b_send4 a_commit check
permutation a_begin a_onto4 b_send4 a_commit check

# An uncommitted record has not arrived, so the key is free, and the record comes after.
permutation b_begin b_send4 a_new c_read b_commit check
permutation b_begin b_send4 a_onto4 c_read b_commit check
permutation b_begin b_send4 a_merge c_read b_commit check
