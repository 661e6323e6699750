# One idle transaction does not stall the table.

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
step a_update { UPDATE t SET n = n + 1 WHERE id = 1; }
step a_none { UPDATE t SET n = 0 WHERE id = 99; }
step a_send { INSERT INTO t VALUES (1, 20, 1); }
step a_commit { COMMIT; }

session b
step b_send1 { INSERT INTO t VALUES (1, 30, 2); }
step b_batch { INSERT INTO t SELECT 4 + g % 2, g, g FROM generate_series(1, 2000) g; }

session c
step c_send { INSERT INTO t VALUES (2, 20, 3), (6, 20, 3); }
step c_update { UPDATE t SET n = n + 3 WHERE id = 3; }
step pending { SELECT pending_records > 0 AS pending FROM hudimerge.tables
    WHERE table_name = 't'::regclass; }
step c_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t; }
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# Whatever it has done, others upsert, update and compact.
permutation a_begin a_update b_batch c_send c_update compact c_read a_commit check
permutation a_begin a_none b_batch c_send c_update compact c_read a_commit check
permutation a_begin a_send b_batch c_send c_update compact c_read a_commit check

# They also get past an upsert that is waiting for it.
permutation a_begin a_update b_send1 c_send c_update compact c_read a_commit check

# When it ends, the same session defers its records again.
permutation a_begin a_update b_batch a_commit compact pending b_batch pending
