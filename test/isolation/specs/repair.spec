# revert() and forget() beside writers, readers and compaction.

# Key 1 is in the base.  The bad commit is pending.
setup {
    CREATE TABLE t (id int PRIMARY KEY, ts int)
        USING hudimerge WITH (ordering = 'ts', history_retention = '1 day', auto_compact = 'off');
    INSERT INTO t VALUES (1, 10);
}
setup { SELECT FROM hudimerge.compact('t'); }
setup { INSERT INTO t VALUES (1, 99), (2, 99); }
setup {
    SELECT FROM hudimerge.create_savepoint('t', 'bad');
    CREATE VIEW summary AS
        SELECT (SELECT string_agg(id || ':' || ts, ' ' ORDER BY id) FROM t) AS rows,
               (SELECT string_agg(record ->> 'ts', ' ')
                FROM hudimerge.versions('t', jsonb_build_object('id', 1))) AS versions_of_1;
}
teardown { DROP VIEW summary; DROP TABLE t; }

session a
step a_rc { BEGIN; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM FROM t; END $$; }
step a_revert { SELECT hudimerge.revert('t', 'bad'); }
step a_forget { SELECT hudimerge.forget('t', jsonb_build_object('id', 1)); }
step a_check { TABLE summary; }
step a_commit { COMMIT; }

session b
step b_rc { BEGIN; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM FROM t; END $$; }
step b_send { INSERT INTO t VALUES (1, 20); }
step b_send_other { INSERT INTO t VALUES (3, 20); }
step b_update { UPDATE t SET ts = 100 WHERE id = 1; }
step b_revert { SELECT hudimerge.revert('t', 'bad'); }
step b_forget { SELECT hudimerge.forget('t', jsonb_build_object('id', 1)); }
step b_compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step b_read { SELECT * FROM t ORDER BY id; }
step b_commit { COMMIT; }

session c
step check { TABLE summary; }

# A revert waits for a writer, and merges its record.  A writer waits for a revert; readers do not.
permutation b_rc b_send a_revert b_commit check
permutation a_rc a_revert b_read b_send a_commit check
permutation a_rc a_revert b_revert a_commit check
permutation b_rr a_revert b_read b_commit check
permutation a_rr b_send a_revert a_commit check

# forget() waits for whoever may store an event of the key, and erases that too.
permutation b_rc b_update a_forget b_commit check
permutation b_rc b_compact a_forget b_commit check
permutation a_rc a_forget b_compact a_commit check
permutation a_rc a_forget b_forget a_commit check

# A record that commits later is the key's first.  Other keys do not wait.
permutation b_rc b_send a_forget b_commit check b_compact check
permutation a_rc a_forget b_send_other b_send a_commit check

# Under REPEATABLE READ a change of the key is a conflict, and compaction is none.
permutation a_rr b_update a_forget a_commit check
permutation a_rr b_compact a_forget a_check a_commit check
permutation a_rr b_send a_forget a_check a_commit check
