# SERIALIZABLE finds read-write cycles through pending records, and compaction makes none.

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
setup { SET enable_seqscan = off; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_sum { SELECT sum(n) FROM t; }
step a_get { SELECT n FROM t WHERE id = 3; }
step a_absent { SELECT n FROM t WHERE id = 5; }
step a_send { INSERT INTO t VALUES (2, 20, 0); }
step a_new { INSERT INTO t VALUES (4, 20, 0); }
step a_update { UPDATE t SET n = 0 WHERE id = 2; }
step a_commit { COMMIT; }

session b
setup { SET enable_seqscan = off; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_sum { SELECT sum(n) FROM t; }
step b_get { SELECT n FROM t WHERE id = 2; }
step b_absent { SELECT n FROM t WHERE id = 4; }
step b_send { INSERT INTO t VALUES (3, 20, 0); }
step b_new { INSERT INTO t VALUES (5, 20, 0); }
step b_update { UPDATE t SET n = 0 WHERE id = 3; }
step b_commit { COMMIT; }

session c
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# Write skew is allowed under REPEATABLE READ.
permutation a_rr b_rr a_sum b_sum a_send b_send a_commit b_commit check

# Under SERIALIZABLE the second transaction fails, whatever the reads and writes.
permutation a_ser b_ser a_sum b_sum a_send b_send a_commit b_commit check
permutation a_ser b_ser a_sum b_sum a_update b_update a_commit b_commit check
permutation a_ser b_ser a_get b_get a_send b_send a_commit b_commit check
permutation a_ser b_ser a_get b_get a_update b_update a_commit b_commit check
permutation a_ser b_ser a_absent b_absent a_new b_new a_commit b_commit check

# Also when the writes come before the reads, or the base holds all the rows.
permutation a_ser b_ser a_send b_send a_sum b_sum a_commit b_commit check
permutation a_ser b_ser a_send b_send a_get b_get a_commit b_commit check
permutation compact a_ser b_ser a_sum b_sum a_send b_send a_commit b_commit check
permutation compact a_ser b_ser a_get b_get a_send b_send a_commit b_commit check

# Also when compaction moves the rows between the reads and the writes.
permutation a_ser b_ser a_get b_get compact a_send b_send a_commit b_commit check
permutation a_ser b_ser a_get b_get compact a_update b_update a_commit b_commit check

# Also when compaction has folded the first transaction's record before the second reads.
permutation b_ser b_send a_ser a_get a_send a_commit compact b_get b_commit check

# One reader and one writer are in order.
permutation a_ser b_ser a_sum b_send b_commit compact a_send a_commit check
