# A row-locking statement meets a record that committed after its transaction took a snapshot.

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
step a_update { WITH r AS (UPDATE t SET n = n + 1 WHERE id <= 3 RETURNING *)
    TABLE r ORDER BY id; }
step a_delete { WITH r AS (DELETE FROM t WHERE id <= 3 RETURNING *)
    TABLE r ORDER BY id; }
step a_merge { MERGE INTO t USING generate_series(1, 3) g ON id = g
    WHEN MATCHED THEN UPDATE SET n = n + 1; }
step a_conflict { INSERT INTO t SELECT g, 0, 0 FROM generate_series(1, 3) g
    ON CONFLICT (id) DO UPDATE SET n = t.n + 1 RETURNING *; }
step a_lock { SELECT * FROM t WHERE id <= 3 ORDER BY id FOR UPDATE; }
step a_nothing { INSERT INTO t VALUES (4, 0, 0) ON CONFLICT DO NOTHING; }
step a_commit { COMMIT; }

session b
step b_send1 { INSERT INTO t VALUES (1, 20, 1000); }
step b_send2 { INSERT INTO t VALUES (2, 20, 2000); }
step b_send3 { INSERT INTO t VALUES (3, 20, 3000); }
step b_send4 { INSERT INTO t VALUES (4, 20, 4000); }
step b_late { INSERT INTO t VALUES (1, 7, -1), (2, 7, -1), (3, 7, -1); }
step b_delete { SELECT FROM hudimerge.delete_event('t', jsonb_build_object('id', 3, 'ts', 20)); }

session c
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# READ COMMITTED works on the new row.
permutation a_rc a_snapshot b_send3 a_update a_commit check
permutation a_rc a_snapshot b_send3 a_delete a_commit check
permutation a_rc a_snapshot b_send3 a_merge a_commit check
permutation a_rc a_snapshot b_send3 a_conflict a_commit check
permutation a_rc a_snapshot b_send3 a_lock a_commit check

# The other levels fail to serialize.  MERGE is left out: whether it does, on a heap too,
# depends on the minor release.
permutation a_rr a_snapshot b_send1 a_update a_commit
permutation a_ser a_snapshot b_send2 a_update a_commit
permutation a_rr a_snapshot b_send2 a_delete a_commit
permutation a_ser a_snapshot b_send3 a_delete a_commit
permutation a_rr a_snapshot b_send1 a_conflict a_commit
permutation a_ser a_snapshot b_send2 a_conflict a_commit
permutation a_rr a_snapshot b_send2 a_lock a_commit
permutation a_ser a_snapshot b_send3 a_lock a_commit

# They still do when the record has been compacted, or is a delete event.
permutation a_rr a_snapshot b_send1 compact a_update a_commit
permutation a_rr a_snapshot b_send2 compact a_update a_commit
permutation a_rr a_snapshot b_send3 compact a_update a_commit
permutation a_rr a_snapshot b_delete a_update a_commit
permutation a_rr a_snapshot b_delete compact a_update a_commit

# And so does ON CONFLICT with a key that the snapshot does not show.
permutation a_rr a_snapshot b_send4 a_nothing a_commit
permutation a_rr a_snapshot b_send4 compact a_nothing a_commit

# A record that loses changes no row, so it is no conflict.
permutation a_rr a_snapshot b_late a_update a_commit check
permutation a_rr a_snapshot b_late a_delete a_commit check
permutation a_rr a_snapshot b_late a_merge a_commit check
permutation a_rr a_snapshot b_late a_conflict a_commit check
permutation a_rr a_snapshot b_late a_lock a_commit check
permutation a_ser a_snapshot b_late a_update a_commit check
permutation a_rr a_snapshot b_late compact a_update a_commit check

# Nor is a record for another key.
permutation a_rr a_snapshot b_send4 a_update a_commit check
