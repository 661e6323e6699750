# No update is lost to a record that commits after the statement's own snapshot, or to another
# update.  pause() stops a statement between its snapshot and its first row.

# Key 1 is in the base, key 2 in the base and the delta, and key 3 in the delta alone.
setup {
    CREATE TABLE t (id int PRIMARY KEY, ts int, n int)
        USING hudimerge WITH (ordering = 'ts', auto_compact = 'off');
    CREATE FUNCTION pause() RETURNS boolean LANGUAGE sql
        AS 'SELECT true FROM pg_advisory_xact_lock_shared(1)';
    INSERT INTO t VALUES (1, 10, 100), (2, 5, 0);
}
setup { SELECT FROM hudimerge.compact('t'); }
setup { INSERT INTO t VALUES (2, 10, 200), (3, 10, 300); }
teardown { DROP TABLE t; DROP FUNCTION pause; }

session a
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_update { WITH r AS (UPDATE t SET n = n + 1 WHERE id <= 3 AND (SELECT pause()) RETURNING *)
    TABLE r ORDER BY id; }
step a_delete { WITH r AS (DELETE FROM t WHERE id <= 3 AND (SELECT pause()) RETURNING *)
    TABLE r ORDER BY id; }
step a_merge { MERGE INTO t USING generate_series(1, 3) g ON id = g AND (SELECT pause())
    WHEN MATCHED THEN UPDATE SET n = n + 1; }
step a_conflict { INSERT INTO t SELECT g, 0, 0 FROM generate_series(1, 3) g WHERE (SELECT pause())
    ON CONFLICT (id) DO UPDATE SET n = t.n + 1 RETURNING *; }
step a_lock { SELECT * FROM t WHERE id <= 3 AND (SELECT pause()) ORDER BY id FOR UPDATE; }
step a_if { WITH r AS (UPDATE t SET n = n + 1 WHERE n < 1000 AND (SELECT pause()) RETURNING *)
    TABLE r ORDER BY id; }
step a_add { UPDATE t SET n = n + 1; }
step a_commit { COMMIT; }

session b
step b_begin { BEGIN; }
step b_send { INSERT INTO t VALUES (1, 20, 1000), (2, 20, 2000), (3, 20, 3000); }
step b_send3 { INSERT INTO t VALUES (3, 20, 3000); }
step b_delete { SELECT FROM hudimerge.delete_event('t', jsonb_build_object('id', 3, 'ts', 20)); }
step b_add { UPDATE t SET n = n + 10; }
step b_remove { DELETE FROM t WHERE id >= 2; }
step b_move { UPDATE t SET id = id + 10 WHERE id >= 2; }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }

session c
step hold { DO $$ BEGIN PERFORM pg_advisory_lock(1); END $$; }
step release { DO $$ BEGIN PERFORM pg_advisory_unlock(1); END $$; }
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# The statement goes on with the new rows.
permutation hold a_update b_send release check
permutation hold a_delete b_send release check
permutation hold a_merge b_send release check
permutation hold a_conflict b_send release check
permutation hold a_lock b_send release check
permutation hold a_update b_send compact release check
permutation hold a_update compact release check

# It tests its condition again, and skips a row that has gone.
permutation hold a_if b_send3 release check
permutation hold a_update b_delete release check
permutation hold a_update b_delete compact release check

# Two statements on the same rows: the second waits, as on a heap.
permutation b_begin b_add a_add b_commit check
permutation b_begin b_add a_add b_rollback check
permutation b_begin b_remove a_add b_commit check
permutation b_begin b_remove a_add b_rollback check
permutation b_begin b_move a_add b_commit check
permutation b_begin b_move a_add b_rollback check
permutation b_begin b_add a_rr a_add b_commit a_commit check
