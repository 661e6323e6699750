# While only upserts write, they wait neither for each other nor for readers, below SERIALIZABLE.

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
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_send { INSERT INTO t VALUES (1, 20, 1), (4, 20, 1); }
step a_more { INSERT INTO t VALUES (3, 20, 1); }
step a_commit { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_send { INSERT INTO t VALUES (3, 20, 2); }
step b_more { INSERT INTO t VALUES (4, 20, 2), (1, 20, 2); }
step b_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t; }
step b_commit { COMMIT; }

session c
step vacuum { VACUUM ANALYZE t; }
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# On a heap these would deadlock.
permutation a_rc b_rc a_send b_send a_more b_more b_commit a_commit check
permutation a_rr b_rr a_send b_send a_more b_more b_commit a_commit check

# Compaction and vacuum do not wait for an open upsert, nor it for them.
permutation a_begin a_send compact vacuum a_more a_commit check

# A reader with an old snapshot holds up nobody, and keeps its rows.
permutation b_rr b_read a_send compact a_more compact vacuum b_read b_commit check
