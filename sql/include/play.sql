-- CALL pg_temp.play(columns, options, step, ...) creates table t and runs the steps on it, each in
-- its own transaction.  A step is a list of rows to insert, or else a statement.  It does so as cow,
-- and as mor with compaction after every step, after each single step and never, and raises an
-- error unless all end with the same rows.  Table t is left as the last of those.
CREATE PROCEDURE pg_temp.play(columns text, options text, VARIADIC steps text[])
LANGUAGE plpgsql AS $$
DECLARE
  cow constant int := -1;
  always constant int := 0;
  expected text[];
  found text[];
BEGIN
  FOR variant IN cow .. cardinality(steps) + 1 LOOP
    IF to_regclass('t') IS NOT NULL THEN
      DROP TABLE t;
    END IF;
    EXECUTE format('CREATE TABLE t (%s) USING hudimerge WITH (%s, auto_compact = off, type = %s)',
                   columns, options, CASE variant WHEN cow THEN 'cow' ELSE 'mor' END);
    COMMIT;
    FOR step IN 1 .. cardinality(steps) LOOP
      EXECUTE CASE WHEN steps[step] LIKE '(%' THEN 'INSERT INTO t VALUES ' ELSE '' END || steps[step];
      COMMIT;
      IF variant IN (always, step) THEN
        PERFORM hudimerge.compact('t');
        COMMIT;
      END IF;
    END LOOP;

    EXECUTE 'SELECT array_agg(t::text ORDER BY t::text) FROM t' INTO found;
    IF variant = cow THEN
      expected := found;
    ELSIF found IS DISTINCT FROM expected THEN
      RAISE 'cow gives %, but mor variant % gives %', expected, variant, found;
    END IF;
  END LOOP;
END $$;
