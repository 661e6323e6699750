# Writers of one global key queue, whichever partitions they send it to, and leave one row.

setup {
    CREATE TABLE t (k int, p int, ts int, n int, gone boolean, PRIMARY KEY (k, p))
        PARTITION BY LIST (p) USING hudimerge
        WITH (merge_key = 'k', ordering = 'ts', delete_column = 'gone', auto_compact = 'off');
    CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
    CREATE TABLE t_2 PARTITION OF t FOR VALUES IN (2);
    CREATE TABLE t_3 PARTITION OF t FOR VALUES IN (3);
    INSERT INTO t VALUES (1, 1, 10, 0);
}
teardown { DROP TABLE t; }

session a
setup { BEGIN; }
step a_new { INSERT INTO t VALUES (2, 1, 30, 0); }
step a_delete_new { INSERT INTO t VALUES (2, 1, 30, 0, true); }
step a_move { INSERT INTO t VALUES (1, 2, 30, 0); }
step a_update { UPDATE t SET n = n + 1 WHERE k = 1; }
step a_update_p { UPDATE t SET p = 2, ts = 30 WHERE k = 1; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step b_late_new { INSERT INTO t VALUES (2, 2, 20, 0) RETURNING p, ts; }
step b_newer_new { INSERT INTO t VALUES (2, 2, 40, 0) RETURNING p, ts; }
step b_other_key { INSERT INTO t VALUES (3, 2, 20, 0); }
step b_late { INSERT INTO t VALUES (1, 1, 20, 0) RETURNING p, ts; }
step b_newer { INSERT INTO t VALUES (1, 3, 40, 0) RETURNING p, ts; }
step b_update { UPDATE t SET n = n + 1 WHERE k = 1; }
step b_rekey { UPDATE t SET k = 2, p = 3 WHERE k = 1; }
step b_merge_new { MERGE INTO t USING (SELECT) s ON k = 2 WHEN NOT MATCHED THEN INSERT VALUES (2, 3, 40, 0); }
step b_commit { COMMIT; }

session c
step check { SELECT string_agg(tableoid::regclass || ' ' || t::text, ', ' ORDER BY k) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# A new key goes to two partitions at once.  Another key does not wait.
permutation a_new b_other_key b_late_new a_commit check
permutation a_new b_newer_new a_commit check
permutation a_new b_late_new a_rollback check
permutation a_delete_new b_late_new a_commit check

# An upsert waits for a move, and then merges into the row where it is.
permutation a_move check b_late a_commit check
permutation a_move b_newer a_commit check
permutation a_move b_late a_rollback check
permutation a_update_p b_late a_commit check

# A move waits for an UPDATE.  An UPDATE that waited for a move fails, as it does after an UPDATE's.
permutation a_update b_newer a_commit check
permutation a_move b_update a_commit check
permutation a_move b_update a_rollback check

# A statement cannot give the key a second row while the first is not yet committed.
permutation a_new b_merge_new a_commit check
permutation a_new b_rekey a_commit check
permutation a_new b_rekey a_rollback check

# An old snapshot does not hide the row in another partition.
permutation b_rr a_new a_commit b_late_new b_commit check
permutation b_rr a_new a_commit b_newer_new b_commit check
permutation b_rr a_move a_commit b_newer b_commit check
