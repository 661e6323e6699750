# restore() and savepoints against writers and clean-up.

# Nothing is kept but for the savepoints.
setup {
    CREATE TABLE t (id int PRIMARY KEY, who text)
        USING hudimerge WITH (history_retention = '0 seconds', auto_compact = 'off');
    INSERT INTO t VALUES (1, 'good'), (2, 'good');
}
setup { SELECT FROM hudimerge.create_savepoint('t', 'good'); }
setup { INSERT INTO t VALUES (1, 'bad'), (3, 'bad'); }
setup {
    CREATE TABLE known AS SELECT hudimerge.current_instant('t') AS bad;
    CREATE FUNCTION attempt(query text) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE
        result text;
    BEGIN
        EXECUTE query INTO result;
        RETURN result;
    EXCEPTION WHEN object_not_in_prerequisite_state OR serialization_failure OR duplicate_object THEN
        RETURN 'error ' || SQLSTATE;
    END $$;
    CREATE FUNCTION rows_at(instant text) RETURNS text LANGUAGE sql RETURN attempt(format(
        'SELECT string_agg(r::text, '' '' ORDER BY id) FROM hudimerge.as_of(NULL::t, %L) r',
        instant));
}
teardown { DROP FUNCTION rows_at, attempt; DROP TABLE t, known; }

session a
step a_begin { BEGIN; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM FROM t; END $$; }
step a_restore { SELECT attempt($$SELECT hudimerge.restore('t', 'good')$$) AS changed; }
step a_pin { SELECT attempt($$SELECT hudimerge.create_savepoint('t', 'bad', bad) = bad FROM known$$); }
step a_unpin { DO $$ BEGIN PERFORM hudimerge.drop_savepoint('t', 'good'); END $$; }
step a_bad { SELECT rows_at(bad::text) FROM known; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_send { INSERT INTO t VALUES (2, 'b'), (4, 'b'); }
step b_update { UPDATE t SET who = who || '+' WHERE id = 1; }
step b_pin { SELECT attempt($$SELECT hudimerge.create_savepoint('t', 'bad', bad) = bad FROM known$$); }
step b_unpin { DO $$ BEGIN PERFORM hudimerge.drop_savepoint('t', 'good'); END $$; }
step b_compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step b_commit { COMMIT; }

session c
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }
step good { SELECT rows_at('good'); }
step bad { SELECT rows_at(bad::text) FROM known; }

# Writers wait for a restore, and readers do not.
permutation a_begin a_restore check b_send a_commit check
permutation a_begin a_restore b_update a_commit check
permutation a_begin a_restore b_send a_rollback check

# A restore waits for writers, and undoes their work too.
permutation b_begin b_send a_restore b_commit check
permutation b_begin b_update a_restore b_commit check
permutation b_begin b_compact a_restore b_commit check

# It never leaves in place a commit that its snapshot missed.
permutation a_rr b_send a_restore a_commit check

# Clean-up keeps what a savepoint pins, committed or not, and no more.
permutation b_send b_compact good bad
permutation a_begin a_unpin b_send b_compact a_rollback good
permutation b_send b_unpin a_begin a_pin b_compact a_commit b_compact bad
permutation b_send b_unpin b_compact a_pin bad

# A savepoint cannot pin what a clean-up under way, or one that its snapshot missed, has removed.
permutation b_send b_unpin b_begin b_compact a_pin b_commit bad
permutation b_send b_unpin a_rr b_compact a_pin a_commit bad

# Clean-up does not wait for an older snapshot, which gets the error and never a wrong table.
permutation a_rr b_send b_unpin b_compact a_bad a_commit

# Two savepoints cannot get one name.
permutation a_begin a_pin b_pin a_commit
