# A compaction shows its progress while it runs, and not after it has ended or failed.
# An index expression stops it at key 600.

setup
{
  CREATE FUNCTION pause(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
  BEGIN
    IF id = 600 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
    RETURN id;
  END $$;
  CREATE TABLE t (id int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = 'ts', auto_compact = off);
  CREATE INDEX ON t (public.pause(id));
  CREATE ROLE regress_progress;
}
setup { INSERT INTO t SELECT generate_series(1, 1000), 1; }
teardown { DROP TABLE t; DROP FUNCTION pause; DROP ROLE regress_progress; }

session watcher
step hold { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock(1); }
step look
{
  SELECT table_name, phase, records_done, records_total, query LIKE '%hudimerge.compact(%' AS by_compact
  FROM hudimerge.compactions LEFT JOIN pg_stat_activity USING (pid)
  WHERE table_name = 't'::regclass ORDER BY phase;
}
step look_as_stranger
{
  SET ROLE regress_progress;
  SELECT phase, records_done, records_total FROM hudimerge.compactions WHERE table_name = 't'::regclass;
  RESET ROLE;
}
step count
{
  SELECT records_received, records_won, pending_records FROM hudimerge.tables WHERE table_name = 't'::regclass;
}
step lock_row { BEGIN; SELECT ts FROM t WHERE id = 1 FOR UPDATE; }
step rollback { ROLLBACK; }

session first
step compact { SELECT hudimerge.compact('t'); }
step fail { SET lock_timeout = '10ms'; SELECT hudimerge.compact('t'); }
step fail_within
{
  BEGIN;
  SET LOCAL lock_timeout = '10ms';
  DO $$ BEGIN PERFORM hudimerge.compact('t'); EXCEPTION WHEN lock_not_available THEN END $$;
}
step commit { COMMIT; }
step await { }

session second
step compact_too { SELECT hudimerge.compact('t'); }

permutation hold compact look_as_stranger compact_too(compact) look release look count
permutation hold fail(*) await look fail_within(*) await look commit release count

# A record that is carried forward is judged once.
permutation lock_row compact rollback count compact count
