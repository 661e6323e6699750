# DDL waits for open upserts, and shows an older snapshot what it would show on a heap.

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
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_snapshot { SELECT; }
step a_send { INSERT INTO t VALUES (1, 20, 1), (4, 20, 1); }
step a_lookup { SET LOCAL enable_seqscan = off; SELECT id FROM t WHERE n = 300; }
step a_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t; }
step a_commit { COMMIT; }

session b
step b_begin { BEGIN; }
step b_truncate { TRUNCATE t; }
step b_retype { ALTER TABLE t ALTER n TYPE numeric(5, 1); }
step b_add { ALTER TABLE t ADD extra int DEFAULT 7; }
step b_drop { ALTER TABLE t DROP n; }
step b_vacuum { VACUUM FULL t; }
step b_cluster { CLUSTER t USING t_pkey; }
step b_index { CREATE INDEX ON t (n); }
step b_rule { ALTER TABLE t SET (merge_mode = 'commit_time'); }
step b_cow { ALTER TABLE t SET (table_type = 'cow'); }
step b_heap { ALTER TABLE t SET ACCESS METHOD heap; }
step b_check { ALTER TABLE t ADD CHECK (n > 1); }
step b_unique { ALTER TABLE t ADD UNIQUE (n); }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }

session c
step c_send { INSERT INTO t VALUES (2, 20, 2), (3, 20, 2), (5, 20, 2); }
step c_late { INSERT INTO t VALUES (3, 1, -1); }
step c_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t; }
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# After TRUNCATE or a rewrite, an older snapshot sees an empty table.
permutation a_rr a_snapshot b_truncate a_read a_commit a_read
permutation a_rr a_snapshot b_retype a_read a_commit a_read
permutation a_rr a_snapshot b_heap a_read a_commit a_read

# After other DDL it sees its own rows, and not those sent since.  Its pending records
# cannot be merged by a rule that has been replaced, so that read fails to serialize.
permutation a_rr a_snapshot b_add a_read a_commit
permutation a_rr a_snapshot b_drop a_read a_commit
permutation a_rr a_snapshot c_send b_vacuum a_read a_commit
permutation a_rr a_snapshot c_send b_cluster a_read a_commit
permutation a_rr a_snapshot c_send b_rule a_read a_commit
permutation a_rr a_snapshot c_send b_cow a_read a_commit
permutation a_rr a_snapshot c_send b_index a_lookup a_commit

# DDL waits for an open upsert, and then takes in its records.
permutation a_begin a_send b_truncate a_commit c_read
permutation a_begin a_send b_retype a_commit c_read
permutation a_begin a_send b_vacuum a_commit c_read
permutation a_begin a_send b_heap a_commit c_read
permutation a_begin a_send b_check a_commit c_read
permutation a_begin a_send b_unique a_commit c_read

# An upsert waits for DDL, and follows the new rule.
permutation b_begin b_truncate c_late b_commit check
permutation b_begin b_truncate c_late b_rollback check
permutation b_begin b_rule c_late b_commit check
permutation b_begin b_rule c_late b_rollback check
