# On a cow table, writers of one key queue on its row, and tombstones have no row to queue on.

setup {
    CREATE TABLE t (id int PRIMARY KEY, ts int, a text, b text, _hoodie_is_deleted boolean)
        USING hudimerge WITH (ordering = 'ts', partial_update = 'ignore_nulls',
            table_type = 'cow', auto_compact = 'off');
    INSERT INTO t VALUES (1, 10, 'a10', 'b10');
}
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
step a_delete { INSERT INTO t VALUES (1, 30, NULL, NULL, true); }
step a_delete_new { INSERT INTO t VALUES (2, 30, NULL, NULL, true); }
step a_partial { INSERT INTO t VALUES (1, 30, NULL, 'b30'); }
step a_partial_new { INSERT INTO t VALUES (2, 30, NULL, 'b30'); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_late { INSERT INTO t VALUES (1, 20, 'a20', 'b20'); }
step b_late_new { INSERT INTO t VALUES (2, 20, 'a20', 'b20'); }
step b_newer_new { INSERT INTO t VALUES (2, 40, NULL, 'b40'); }
step b_older_delete { INSERT INTO t VALUES (2, 15, NULL, NULL, true); }
step b_read { SELECT string_agg(t::text, ' ' ORDER BY id) AS t FROM t; }
step b_commit { COMMIT; }

session c
step c_late_new { INSERT INTO t VALUES (2, 25, 'a25', 'b25'); }
step check { SELECT string_agg(t::text, ' ' ORDER BY id) AS t,
    (SELECT count(*) FROM hudimerge.verify('t')) AS faults FROM t; }

# A late record waits for a delete event, and stays hidden if that commits.
permutation a_begin a_delete b_late a_commit check
permutation a_begin a_delete b_late a_rollback check
permutation a_begin a_delete_new b_late_new a_commit check
permutation a_begin a_delete_new b_late_new a_rollback check

# A delete event waits for a new row, and hides it or lies under it.
permutation b_begin b_late_new a_delete_new b_commit check
permutation b_begin b_newer_new a_delete_new b_commit c_late_new check
permutation a_begin a_delete_new b_newer_new a_commit c_late_new check

# Of two tombstones the greater is kept.
permutation a_begin a_delete_new b_older_delete a_commit c_late_new check
permutation b_begin b_older_delete a_delete_new b_commit c_late_new check

# Column versions hold between racing writers.
permutation a_begin a_partial b_late a_commit check
permutation a_begin a_partial_new b_late_new a_commit check
permutation b_begin b_late_new a_partial_new b_commit check

# An old snapshot does not hide a tombstone from a writer.
permutation b_rr b_read a_delete_new b_late_new b_commit check
