# CREATE INDEX CONCURRENTLY with records pending, and with more sent while it runs.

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
step a_send { INSERT INTO t VALUES (1, 20, 7), (4, 20, 8); }
step a_duplicate { INSERT INTO t VALUES (4, 20, 300); }
step a_after { INSERT INTO t VALUES (5, 20, 7); }
step a_commit { COMMIT; }

session b
step b_index { CREATE INDEX CONCURRENTLY by_n ON t (n); }
step b_unique { CREATE UNIQUE INDEX CONCURRENTLY by_n ON t (n); }
step b_reindex { REINDEX TABLE CONCURRENTLY t; }
step b_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t; }

session c
setup { SET enable_seqscan = off; SET enable_sort = off; }
step c_send { INSERT INTO t VALUES (2, 30, 9), (6, 30, 10); }
step by_n { SELECT array(SELECT n FROM t WHERE n > 0 ORDER BY n) AS n,
    (SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass('by_n')) AS valid; }
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# The build waits for an open writer, lets others write and compact, and misses no row.
permutation a_begin a_send b_index c_send compact a_commit b_read by_n compact by_n check
permutation a_begin a_send b_reindex c_send compact a_commit b_read by_n compact by_n check
permutation a_begin a_send b_index c_send a_commit b_read by_n compact by_n check

# A unique index holds against records that were pending when it was built.
permutation a_begin a_send b_unique c_send a_commit b_read a_after by_n check

# A duplicate among them fails the build, and leaves the table usable.
permutation a_begin a_duplicate b_unique a_commit b_read by_n compact check
