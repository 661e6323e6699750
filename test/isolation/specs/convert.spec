# convert() waits for writers, leaves an older snapshot its rows, and reaches prepared statements.

setup {
    CREATE TABLE t (id int, ts int);
    INSERT INTO t VALUES (1, 10), (1, 5), (2, 10);
}
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step a_prepare { PREPARE send AS INSERT INTO t VALUES (1, 7), (2, 20), (3, 1); EXECUTE send; }
step a_execute { EXECUTE send; DEALLOCATE send; }
step a_send { INSERT INTO t VALUES (2, 30), (4, 1); }
step a_read { SELECT string_agg(t::text, ' ' ORDER BY id, ts) AS t FROM t; }
step a_lookup { SET LOCAL enable_seqscan = off; SELECT ts FROM t WHERE id = 1 ORDER BY ts; }
step a_commit { COMMIT; }

session b
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step b_convert {
    SELECT FROM hudimerge.convert('t',
        jsonb_build_object('primary_key', 'id', 'ordering', 'ts', 'auto_compact', false));
}
step b_send { INSERT INTO t VALUES (1, 20), (5, 1); }
step b_load { INSERT INTO t SELECT i, 1 FROM generate_series(10, 5000) i; }
step b_compact { SELECT FROM hudimerge.compact('t'); }
step b_heap { ALTER TABLE t SET ACCESS METHOD heap; }
step b_commit { COMMIT; }

# The old snapshot still has both rows of key 1.
permutation a_rr b_convert b_send a_read a_lookup b_compact a_read a_lookup a_commit a_read
permutation a_rr b_convert a_send a_read a_commit a_read

# Rows that commit while it waits are merged, whatever its own snapshot sees.
permutation a_begin a_send b_convert a_commit a_read
permutation b_rr a_send b_convert b_commit a_read

permutation a_prepare b_convert a_execute a_read

# The rewrite hides all rows from the old snapshot, and converting again brings back no record.
permutation b_convert b_load a_rr b_heap b_convert a_read a_commit
