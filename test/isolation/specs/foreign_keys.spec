# Foreign keys in both directions, under concurrent writes.  t refers to parent.

setup {
    CREATE TABLE parent (id int PRIMARY KEY, ts int, _hoodie_is_deleted boolean)
        USING hudimerge WITH (ordering = 'ts', auto_compact = 'off');
    CREATE TABLE t (id int PRIMARY KEY, ts int, parent int REFERENCES parent)
        USING hudimerge WITH (ordering = 'ts', auto_compact = 'off');
    INSERT INTO parent VALUES (1, 10), (2, 10);
}
teardown { DROP TABLE t, parent; }

session a
step a_begin { BEGIN; }
step a_refer { INSERT INTO t VALUES (1, 10, 1); }
step a_repoint { INSERT INTO t VALUES (1, 20, 2); }
step a_refer_new { INSERT INTO t VALUES (1, 10, 3); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_delete { DELETE FROM parent WHERE id = 1; }
step b_event { INSERT INTO parent VALUES (1, 20, true); }
step b_late_event { INSERT INTO parent VALUES (1, 5, true); }
step b_upsert { INSERT INTO parent VALUES (1, 20); }
step b_new { INSERT INTO parent VALUES (3, 20); }
step b_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t; }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }

session c
step check { SELECT (SELECT string_agg(t::text, ' ') FROM t) AS t,
    (SELECT string_agg(id::text, ' ' ORDER BY id) FROM parent) AS parents; }
step compact { DO $$ BEGIN PERFORM hudimerge.compact('t'); END $$; }

# A pending record keeps its parent from DELETE and from a delete event.
permutation a_begin a_refer b_delete a_commit check
permutation a_begin a_refer b_delete a_rollback check
permutation a_begin a_refer b_event a_commit check
permutation a_begin a_refer b_event a_rollback check

# A parent that is going cannot be referred to.
permutation b_begin b_delete a_refer b_commit check
permutation b_begin b_delete a_refer b_rollback check
permutation b_begin b_event a_refer b_commit check
permutation b_begin b_event a_refer b_rollback check

# Nor can one that has not committed.
permutation b_begin b_new a_refer_new b_commit a_refer_new check

# An old snapshot does not hide a new referring record.
permutation b_rr b_read a_refer b_delete b_commit check
permutation b_rr b_read a_refer b_event b_commit check

# A row that was superseded refers to nothing.
permutation a_refer compact a_repoint b_delete check

# An upsert that leaves the parent in place does not wait.
permutation a_begin a_refer b_upsert a_commit check
permutation a_begin a_refer b_late_event a_commit check
