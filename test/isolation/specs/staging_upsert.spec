# upsert() into a heap merges into whatever a concurrent transaction leaves.

setup
{
  CREATE TABLE target (id int PRIMARY KEY, hits int);
  INSERT INTO target VALUES (1, 100);
  CREATE TABLE source AS SELECT generate_series(0, 2) AS id, 1 AS hits;
}

teardown { DROP TABLE target, source; }

session other
setup { BEGIN; }
step update { UPDATE target SET hits = hits + 10; }
step delete { DELETE FROM target; }
step insert { INSERT INTO target VALUES (2, 10); }
step upsert_too
{
  SELECT * FROM hudimerge.upsert('target', 'source',
                                 jsonb_build_object('column_merge', 'hits: sum'));
}
step commit { COMMIT; }
step rollback { ROLLBACK; }

session loader
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step upsert
{
  SELECT * FROM hudimerge.upsert('target', 'source',
                                 jsonb_build_object('column_merge', 'hits: sum'));
}
step end { COMMIT; }
step look { TABLE target ORDER BY id; }

permutation update upsert commit look
permutation delete upsert commit look
permutation insert upsert commit look
permutation insert upsert rollback look
permutation upsert_too upsert commit look
permutation repeatable insert upsert commit end look
