# Whether compaction or a row-locking statement folds a record, its change is there once.

# Keys 1 and 2 are in the base and the delta, key 1 with only a loser.  Key 3 is in the delta alone.
setup {
    CREATE TABLE t (id int PRIMARY KEY, ts int, n int)
        USING hudimerge WITH (ordering = 'ts', history_retention = '1 day', auto_compact = 'off');
    INSERT INTO t VALUES (1, 10, 100), (2, 5, 0);
}
setup { SELECT FROM hudimerge.compact('t'); }
setup { INSERT INTO t VALUES (2, 10, 200), (3, 10, 300); }
setup {
    INSERT INTO t VALUES (1, 7, -1), (2, 7, -1), (3, 20, 310);
    CREATE VIEW events AS
        SELECT coalesce(after, before) ->> 'id' AS id,
               string_agg(concat(op, ':', before ->> 'n', '>', after ->> 'n'), ' '
                          ORDER BY instant) AS events
        FROM hudimerge.cdc('t', 'earliest') GROUP BY 1 ORDER BY 1;
}
teardown { DROP VIEW events; DROP TABLE t; }

session a
step a_rc { BEGIN; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM FROM t; END $$; }
step a_update { UPDATE t SET n = n + 1; }
step a_delete { DELETE FROM t WHERE id >= 2; }
step a_lock { DO $$ BEGIN PERFORM FROM t FOR UPDATE; END $$; }
step a_events { TABLE events; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }

session c
step send { INSERT INTO t VALUES (3, 30, 330); }
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step check { SELECT *, (SELECT count(*) FROM hudimerge.versions('t', jsonb_build_object('id', id)))
    AS versions FROM events; }

# A compaction while the rows are locked.
permutation a_rc a_update compact check a_events a_commit check compact check
permutation a_rc a_update compact a_rollback check compact check
permutation a_rc a_delete compact a_commit check compact check
permutation a_rc a_lock compact check a_commit check compact check
permutation a_rc a_lock compact a_rollback check compact check

# A statement that waits for an open compaction.
permutation b_begin b_compact check a_rc a_update b_commit a_commit check compact check
permutation b_begin b_compact a_rc a_update b_rollback a_commit check compact check

# A snapshot that still sees the records as pending.
permutation a_rr compact a_events a_update a_events a_commit check compact check
permutation a_rr compact a_lock a_events a_commit check compact check

# A record that waits for the row comes after the update.
permutation a_rc a_update send a_commit check compact check
