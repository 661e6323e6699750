# A merge of runs changes no row, wherever it commits among another transaction's steps.

# Key 1 is in the base and a run, key 2 in two runs, key 3 in a run and loose, and key 4 only loose.
setup {
    CREATE TABLE t (id int PRIMARY KEY, ts int, n int)
        USING hudimerge WITH (ordering = 'ts', auto_compact = 'off');
    CREATE INDEX ON t (n);
    CREATE FUNCTION pause() RETURNS boolean LANGUAGE sql
        AS 'SELECT true FROM pg_advisory_xact_lock_shared(1)';
    INSERT INTO t VALUES (1, 1, 0);
    SET hudimerge.min_run_records = 2;
}
setup { SELECT FROM hudimerge.compact('t'); }
setup { INSERT INTO t VALUES (1, 10, 100), (2, 5, 0); }
setup { INSERT INTO t VALUES (2, 10, 200), (3, 10, 300); }
setup { INSERT INTO t VALUES (3, 5, 0); }
setup { INSERT INTO t VALUES (4, 10, 400); }
teardown { DROP TABLE t; DROP FUNCTION pause; }

session a
setup {
    SET hudimerge.pack_after_records = 1; SET hudimerge.merge_after_runs = 2;
    SET enable_seqscan = off; SET enable_bitmapscan = off;
}
step a_rc { BEGIN; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM FROM t; END $$; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; DO $$ BEGIN PERFORM FROM t; END $$; }
step a_declare { DECLARE c SCROLL CURSOR FOR TABLE t ORDER BY n; FETCH c; }
step a_fetch { FETCH ALL c; }
step a_back { FETCH BACKWARD ALL c; }
step a_update { UPDATE t SET n = n + 1 WHERE id > 1; }
step a_update1 { UPDATE t SET n = n + 1 WHERE id = 1; }
step a_slow_update { UPDATE t SET n = n + 1 WHERE id > 1 AND pause(); }
step a_slow_lock { SELECT * FROM t WHERE id > 1 AND pause() FOR UPDATE; }
step a_conflict { INSERT INTO t VALUES (3, 0, 0) ON CONFLICT (id) DO UPDATE SET n = t.n + 1; }
step a_send { INSERT INTO t VALUES (2, 10, 222); }
step a_merge { DO $$ BEGIN PERFORM hudimerge.merge_runs('t'); END $$; }
step a_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t WHERE n >= 0; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup {
    SET hudimerge.pack_after_records = 1; SET hudimerge.merge_after_runs = 2;
    SET hudimerge.min_part_records = 1;
}
step b_begin { BEGIN; }
step hold { DO $$ BEGIN PERFORM pg_advisory_lock(1); END $$; }
step release { DO $$ BEGIN PERFORM pg_advisory_unlock(1); END $$; }
step merge { DO $$ BEGIN PERFORM hudimerge.merge_runs('t'); END $$; }
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step send { INSERT INTO t VALUES (2, 10, 250); }
step update { UPDATE t SET ts = 0, n = 7 WHERE id = 3; }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }
step check {
    SELECT (SELECT string_agg(t::text, ' ' ORDER BY id) FROM t) AS t, runs,
           (SELECT count(*) FROM hudimerge.verify('t')) AS faults
    FROM hudimerge.tables WHERE table_name = 't'::regclass;
}

# Under a cursor, whose runs a second merge must not release.
permutation check a_rc a_declare merge send merge a_fetch a_back a_commit check

# Between a snapshot and a write: no serialization failure, unless the row has changed.
permutation a_rr merge a_update a_read a_commit check
permutation a_ser merge a_conflict a_read a_commit check
permutation a_rr send merge a_read a_update a_rollback check
permutation a_rr update merge a_read a_conflict a_rollback check

# Between the scan that finds a row and the lock on it.
permutation hold a_slow_update merge release check
permutation hold a_slow_update send update merge release check
permutation hold a_slow_lock send merge merge release

# A writer that is open across merges keeps its place in commit order.
permutation a_rc a_send a_read merge send merge a_commit check merge check
permutation a_rc a_update merge a_commit merge check
permutation a_rc a_update merge a_rollback merge check

# An open merge holds up only another merge.
permutation b_begin merge a_update a_send a_merge b_commit check
permutation b_begin merge a_update a_send a_merge b_rollback check

# Under an old snapshot it merges only what that sees, and nothing after another merge.
permutation a_rr send update a_merge a_read a_commit check
permutation a_rr send merge a_merge a_read a_commit check

# After a compaction the snapshot sees two versions of a row that it has updated.  An index scan
# meets the old one first.
permutation a_rr compact a_update1 a_read a_commit check
