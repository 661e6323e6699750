# SKIP LOCKED and NOWAIT, wherever the row is kept.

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
step a_lock1 { SELECT id FROM t WHERE id = 1 FOR UPDATE; }
step a_lock2 { SELECT id FROM t WHERE id = 2 FOR UPDATE; }
step a_lock3 { SELECT id FROM t WHERE id = 3 FOR UPDATE; }
step a_update { UPDATE t SET n = 0 WHERE id >= 2; }
step a_send { INSERT INTO t VALUES (2, 20, 0), (3, 20, 0); }
step a_take { DELETE FROM t WHERE id = (SELECT id FROM t ORDER BY id DESC LIMIT 1
    FOR UPDATE SKIP LOCKED) RETURNING id; }
step a_commit { COMMIT; }

session b
step b_begin { BEGIN; }
step b_skip { SELECT * FROM t ORDER BY id FOR UPDATE SKIP LOCKED; }
step b_nowait { SELECT * FROM t ORDER BY id FOR UPDATE NOWAIT; }
step b_take { DELETE FROM t WHERE id = (SELECT id FROM t ORDER BY id DESC LIMIT 1
    FOR UPDATE SKIP LOCKED) RETURNING id; }
step b_rollback { ROLLBACK; }

session c
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# Only the locked rows are skipped or refused.
permutation a_begin a_lock1 b_skip b_nowait a_commit b_nowait
permutation a_begin a_lock2 b_skip b_nowait a_commit b_nowait
permutation a_begin a_lock3 b_skip b_nowait a_commit b_nowait
permutation a_begin a_update b_skip b_nowait a_commit b_nowait

# An uncommitted record locks nothing.
permutation a_begin a_send b_skip b_nowait a_commit check

# As a queue, it gives each row to one taker.
permutation a_begin b_begin a_take b_take a_take b_take a_commit b_rollback check
