# The start of a history moves while others use it.

setup
{
	CREATE TABLE p (k int PRIMARY KEY) PARTITION BY RANGE (k) USING hudimerge
		WITH (history_retention = '0', auto_compact = off);
	CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO (10);
	CREATE TABLE p1 (k int PRIMARY KEY) USING hudimerge WITH (history_retention = '0', auto_compact = off);
	INSERT INTO p1 VALUES (11);
	CREATE TABLE consumer (last bigint);
	CREATE FUNCTION catch_up() RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		RETURN (SELECT count(*) || ' rows' FROM consumer, hudimerge.changes(NULL::p, last));
	EXCEPTION WHEN object_not_in_prerequisite_state THEN
		RETURN 'too old';
	END $$;
}

teardown
{
	DROP FUNCTION catch_up;
	DROP TABLE IF EXISTS p, p1, consumer;
}

session reader
step copy		{ BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE p; }
step remember	{ INSERT INTO consumer VALUES (hudimerge.current_instant('p')); COMMIT; }
step catch_up	{ SELECT catch_up(); }
step pin		{ SELECT hudimerge.create_savepoint('p', 's') > 0 AS pinned; }
step use_pin	{ SELECT * FROM hudimerge.as_of(NULL::p, 's'); }

session writer
step insert		{ INSERT INTO p VALUES (1); }
step clean		{ SELECT hudimerge.compact('p'); }
step attach		{ BEGIN; ALTER TABLE p ATTACH PARTITION p1 FOR VALUES FROM (10) TO (20); }
step commit		{ COMMIT; }

# The reader's copy lacks a row, so its cursor must give that row or fail.
permutation copy insert remember catch_up
permutation copy insert clean remember catch_up
permutation copy attach commit remember catch_up

# A savepoint comes after a start that is about to commit.
permutation attach pin commit use_pin
