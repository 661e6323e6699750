# A prepared transaction holds row locks on its keys, and arrives at COMMIT PREPARED.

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

session c
step finish { COMMIT PREPARED 'hudimerge_a'; }
step abandon { ROLLBACK PREPARED 'hudimerge_a'; }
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
