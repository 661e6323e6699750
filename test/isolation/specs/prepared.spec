# The records of a prepared transaction arrive at PREPARE, and it holds their keys until it ends.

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
step a_send { INSERT INTO t VALUES (2, 20, 1), (4, 20, 1); }
step a_update { UPDATE t SET n = n + 1 WHERE id >= 2; }
step a_prepare { PREPARE TRANSACTION 'hudimerge_a'; }

session b
step b_begin { BEGIN; }
step b_tie { INSERT INTO t VALUES (2, 20, 2), (4, 20, 2); }
step b_other { INSERT INTO t VALUES (1, 20, 2), (5, 20, 2); }
step b_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t; }
step b_commit { COMMIT; }
step b_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_update { UPDATE t SET n = n + 1000 WHERE id = 2; }
step b_update_others { UPDATE t SET n = n + 1000 WHERE id <> 2; }
step b_skip { SELECT id FROM t ORDER BY id FOR UPDATE SKIP LOCKED; }
step b_nowait { SELECT id FROM t WHERE id = 2 FOR SHARE NOWAIT; }
step b_lock { SELECT id FROM t WHERE id = 2 FOR UPDATE; }
step b_compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step b_prepare { PREPARE TRANSACTION 'hudimerge_b'; }

session c
step finish { COMMIT PREPARED 'hudimerge_a'; }
step abandon { ROLLBACK PREPARED 'hudimerge_a'; }
step finish_b { COMMIT PREPARED 'hudimerge_b'; }
step pending { SELECT pending_records FROM hudimerge.tables WHERE table_name = 't'::regclass; }
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# Its records are unseen until then, and hold up neither other keys nor compaction.
permutation a_begin a_send a_prepare b_other compact b_read finish check
permutation a_begin a_send a_prepare b_other compact b_read abandon check
permutation a_begin a_update a_prepare b_other compact b_read finish check
permutation a_begin a_update a_prepare b_other compact b_read abandon check

# A record that committed before PREPARE arrived earlier.
permutation a_begin a_send b_tie a_prepare finish check

# A record that commits later arrives later, even though it was sent first.
permutation b_begin b_tie a_begin a_send a_prepare finish b_commit check

# A later upsert does not wait, and stays the later one through a compaction.
permutation a_begin a_send a_prepare b_tie b_other compact pending finish check compact pending check
permutation a_begin a_send a_prepare b_begin b_tie b_prepare finish_b compact finish check

# Statements mind only its keys.  The tester cannot see a wait for a prepared transaction, so those
# are in concurrency/test_prepared.py.
permutation a_begin a_send a_prepare b_update_others b_skip b_nowait finish check

# One that has found nothing else pending still sees the records when they come.
permutation compact a_begin a_send a_prepare b_begin b_update_others finish b_update b_commit check

# A compaction whose snapshot misses the commit leaves the keys alone.
permutation a_begin a_send a_prepare b_tie b_repeatable b_read finish b_compact b_commit check

# PREPARE waits for a row that is locked, as COMMIT does.
permutation b_begin b_lock a_begin a_send a_prepare b_update b_commit finish check
