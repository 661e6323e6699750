# No record slips between a truncate event's delete events and its floor.

setup
{
  CREATE TABLE t (k int PRIMARY KEY, ts int) USING hudimerge
      WITH (ordering = 'ts', auto_compact = off);
}

teardown { DROP TABLE t; }

session writer
step begin { BEGIN; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step send { INSERT INTO t VALUES (1, 1), (2, 9); }
step send_more { INSERT INTO t VALUES (3, 1), (4, 9); }
step commit { COMMIT; }
step read { SELECT k FROM t ORDER BY k; }

session truncator
step start { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step truncate { SELECT hudimerge.truncate_event('t', jsonb_build_object('ts', 5)); }
step finish { COMMIT; }
step undo { ROLLBACK; }

# It waits for a writer, and covers what that sent after its snapshot.
permutation start begin send truncate commit finish read

# Readers go on.  A writer waits, and then heeds it.
permutation send start truncate read send_more finish read
permutation send start truncate send_more undo read

# So does a writer whose snapshot is older.
permutation send snapshot truncate send_more commit read
