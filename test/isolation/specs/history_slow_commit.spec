# A consumer misses no change and sees none twice when a slow commit is overtaken by a fast one.

setup {
    CREATE TABLE t (id int PRIMARY KEY, who text)
        USING hudimerge WITH (history_retention = '1 day', auto_compact = 'off');
    INSERT INTO t VALUES (1, 'old');
}
setup {
    CREATE TABLE cursor AS SELECT hudimerge.current_instant('t') AS last;
    CREATE FUNCTION poll() RETURNS TABLE (op text, before text, after text) LANGUAGE sql AS $$
        WITH moved AS (UPDATE cursor SET last = hudimerge.current_instant('t') RETURNING last)
        SELECT op, before::text, after::text
        FROM cursor, moved, hudimerge.cdc('t', cursor.last, moved.last)
        ORDER BY instant, coalesce(after, before) -> 'id'
    $$;
    CREATE FUNCTION at_newest() RETURNS text LANGUAGE plpgsql AS $$
    BEGIN
        RETURN (SELECT string_agg(r::text, ' ' ORDER BY id) FROM hudimerge.as_of(NULL::t,
                    (SELECT max(instant) FROM hudimerge.timeline('t'))) r);
    EXCEPTION WHEN lock_not_available THEN
        RETURN 'a commit is under way';
    END $$;
}
teardown { DROP FUNCTION poll, at_newest; DROP TABLE t, cursor; }

session slow
step s_begin { BEGIN; }
step s_send { INSERT INTO t VALUES (1, 'slow'), (2, 'slow'); }
step s_update { UPDATE t SET who = 'slow' WHERE id = 1; }
step s_prepare { PREPARE TRANSACTION 'hudimerge_slow'; }
step s_commit { COMMIT; }
step s_finish { COMMIT PREPARED 'hudimerge_slow'; }
step s_abandon { ROLLBACK PREPARED 'hudimerge_slow'; }

session fast
step f_same { INSERT INTO t VALUES (1, 'fast'); }
step f_other { INSERT INTO t VALUES (3, 'fast'); }
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }

session consumer
step c_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step poll { SELECT * FROM poll(); }
step peek { SELECT r.* FROM cursor, hudimerge.changes(NULL::t, last) r ORDER BY id; }
step newest { SELECT at_newest(); }
step c_commit { COMMIT; }

# An open transaction has no instant yet, so it holds nobody back and comes later.
permutation s_begin s_send f_same poll s_commit poll poll
permutation s_begin s_send f_same compact poll s_commit compact poll
permutation s_begin s_update f_other poll s_commit poll

# A prepared one has its instant.  The fast commit is held back behind it, and neither is lost.
permutation s_begin s_send s_prepare f_other poll peek s_finish peek poll poll
permutation s_begin s_update s_prepare f_other compact poll s_finish poll
permutation s_begin s_send s_prepare f_other poll s_abandon poll

# The fast commit's own instant has no answer until the slow one has ended.
permutation s_begin s_send s_prepare f_other newest s_finish newest

# A snapshot that missed the slow commit stays behind it, even after it has ended.
permutation s_begin s_send s_prepare f_other c_begin poll s_finish poll c_commit poll
