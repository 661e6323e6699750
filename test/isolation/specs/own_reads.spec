# A transaction's own records come last in its reads, and nobody else sees them before it commits.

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
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_tie { INSERT INTO t VALUES (1, 20, 101), (3, 20, 301), (4, 20, 401); }
step a_save { SAVEPOINT s; }
step a_more { INSERT INTO t VALUES (1, 30, 103), (5, 30, 503); }
step a_undo { ROLLBACK TO s; }
step a_compact { SELECT hudimerge.compact('t'); }
step a_declare { DECLARE c CURSOR FOR SELECT * FROM t ORDER BY id; FETCH c; }
step a_fetch { FETCH ALL c; }
step a_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t; }
step a_commit { COMMIT; }

session b
step b_tie { INSERT INTO t VALUES (1, 20, 102), (3, 20, 302), (4, 20, 402); }
step b_newer { INSERT INTO t VALUES (3, 25, 309); }
step b_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t; }

session c
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# b's records tie with a's, and commit after a sent its own.
permutation a_rc a_tie b_read b_tie a_read b_read compact a_read a_commit check
permutation a_rr a_tie b_read b_tie a_read b_read compact a_read a_commit check

# A greater ordering value beats an own record, once the snapshot shows it.
permutation a_rc a_tie b_newer a_read a_commit check
permutation a_rr a_tie b_newer a_read a_commit check

# Rolling back to a savepoint takes back only the later records.
permutation a_begin a_tie a_save a_more a_read compact a_undo a_read a_commit check

# compact() folds the two committed records and leaves the caller's own pending.
permutation a_begin a_tie a_compact a_read a_commit check

# An open cursor sees neither later records nor a compaction.
permutation a_begin a_declare a_more b_newer compact a_fetch a_commit check
