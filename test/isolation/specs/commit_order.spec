# Records arrive in the order in which their transactions commit, the same on every key.

setup {
    CREATE TABLE t (id int PRIMARY KEY, who text)
        USING hudimerge WITH (auto_compact = 'off');
    CREATE TABLE u (id int PRIMARY KEY, who text)
        USING hudimerge WITH (on_tie = 'first', auto_compact = 'off');
}
teardown { DROP TABLE t, u; }

session a
step a_begin { BEGIN; }
step a_1 { INSERT INTO t VALUES (1, 'a'); }
step a_2 { INSERT INTO t VALUES (2, 'a'); }
step a_run { INSERT INTO t SELECT g, 'a' FROM generate_series(1, 2000) g; }
step a_u { INSERT INTO u VALUES (1, 'a'); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_1 { INSERT INTO t VALUES (1, 'b'); }
step b_2 { INSERT INTO t VALUES (2, 'b'); }
step b_run { INSERT INTO t SELECT g, 'b' FROM generate_series(2000, 1, -1) g; }
step b_u { INSERT INTO u VALUES (1, 'b'); }
step b_commit { COMMIT; }

session c
step winners { SELECT who, count(*) FROM t GROUP BY who ORDER BY who; }
step first { TABLE u; }
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }

# Keys sent in opposite orders: nobody waits, and the last to commit wins both.
permutation a_begin b_begin a_1 b_2 a_2 b_1 a_commit b_commit winners compact winners
permutation a_begin b_begin a_1 b_2 a_2 b_1 b_commit a_commit winners compact winners

# The same for large batches, and for a batch against a single record.
permutation a_begin a_run b_run winners a_commit winners compact winners
permutation a_begin a_1 b_run a_commit winners compact winners
permutation a_begin a_run b_1 a_commit winners compact winners

# A compaction between the commits neither loses nor reorders the open transaction.
permutation a_begin a_run b_run compact winners a_commit winners compact winners
permutation a_begin a_1 b_1 compact a_commit winners compact winners

# A transaction that rolls back never arrived.
permutation b_1 a_begin a_run compact a_rollback winners compact winners

# Two tables see the same order: b is first in u, and a is last in t.
permutation a_begin b_begin a_1 a_u b_1 b_u b_commit a_commit winners first
