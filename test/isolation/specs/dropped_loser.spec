# Compaction drops a late record, and leaves the row alone.  An older snapshot still sees the record,
# which must not come back when its transaction writes the key.

setup
{
	CREATE TABLE t (k int PRIMARY KEY, ts int, v text) USING hudimerge WITH (ordering = ts, auto_compact = off);
	INSERT INTO t VALUES (1, 5, 'row');
}
setup { SELECT hudimerge.compact('t'); }
setup { INSERT INTO t VALUES (1, 3, 'late'); }
teardown { DROP TABLE t; }

session writer
step begin		{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step lock		{ SELECT v FROM t FOR UPDATE; }
step delete		{ DELETE FROM t; }
step lower		{ UPDATE t SET ts = 1; }
step conflict	{ INSERT INTO t VALUES (1, 1, 'new') ON CONFLICT (k) DO UPDATE SET ts = 1; }
step read		{ TABLE t; }
step commit		{ COMMIT; TABLE t; }

session compactor
step compact	{ SELECT hudimerge.compact('t'); }

permutation begin compact delete read conflict read commit
permutation begin compact lock lower read commit
permutation begin compact conflict read commit
