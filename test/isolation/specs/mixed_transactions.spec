# Transactions that mix upserts and row locks wait only for the keys that they share.

# Key 1 is in the base, key 2 in the base and the delta, and key 3 in the delta alone.
setup {
    CREATE TABLE t (id int PRIMARY KEY, ts int, n int)
        USING hudimerge WITH (ordering = 'ts', auto_compact = 'off');
    CREATE TABLE u (id int PRIMARY KEY, ts int, n int)
        USING hudimerge WITH (ordering = 'ts', auto_compact = 'off');
    INSERT INTO u VALUES (1, 10, 100), (2, 10, 200);
    INSERT INTO t VALUES (1, 10, 100), (2, 5, 0);
}
setup { SELECT FROM hudimerge.compact('t'); }
setup { INSERT INTO t VALUES (2, 10, 200), (3, 10, 300); }
teardown { DROP TABLE t, u; }

session a
setup { SET deadlock_timeout = '100s'; }
step a_begin { BEGIN; }
step a_send { INSERT INTO t VALUES (4, 20, 1), (1, 20, 1); }
step a_update { UPDATE t SET n = n + 1 WHERE id = 2; }
step a_send_u { INSERT INTO u VALUES (1, 20, 1); }
step a_send3 { INSERT INTO t VALUES (3, 20, 1); }
step a_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t; }
step a_commit { COMMIT; }

session b
setup { SET deadlock_timeout = '10ms'; }
step b_begin { BEGIN; }
step b_send { INSERT INTO t VALUES (5, 20, 2); }
step b_update { UPDATE t SET n = n + 2 WHERE id = 3; }
step b_update_u { UPDATE u SET n = n + 2 WHERE id = 2; }
step b_send2 { INSERT INTO t VALUES (2, 20, 2); }
step b_commit { COMMIT; }

session c
step u { SELECT string_agg(u::text, ' ' ORDER BY id) AS u FROM u; }
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# Different keys, in each order.
permutation a_begin b_begin a_send b_send a_update b_update a_commit b_commit check
permutation a_begin b_begin a_update b_update a_send b_send b_commit a_commit check
permutation a_begin b_begin a_send b_update a_update b_send a_commit b_commit check
permutation a_begin b_begin a_send b_update a_commit b_send b_commit check

# Each upserts into the table in which the other holds a lock.
permutation a_begin b_begin a_update b_update_u a_send_u b_send a_commit b_commit check u
permutation a_begin b_begin a_send_u b_send a_update b_update_u b_commit a_commit check u

# The same keys in opposite orders are a true deadlock, which takes one transaction whole.
permutation a_begin b_begin a_update b_update a_send3 b_send2 a_commit(b_commit) b_commit(*) a_read
