-- merge and merge_agg
CREATE TABLE changes (id int, ts int, a text, b text DEFAULT 'none', op text, n int);
INSERT INTO changes VALUES
  (1, 10, 'A10', 'B10', 'u', 1), (1, 30, NULL, 'B30', 'u', 2), (1, 20, 'A20', 'none', 'u', 3),
  (2, 10, 'A10', 'B10', 'u', 6), (2, 20, NULL, NULL, 'd', 5), (2, 15, 'A15', 'none', 'u', 4);

-- The options may differ between groups.
SELECT options, id, hudimerge.merge_agg(c, options ORDER BY n)
FROM changes c, (VALUES ('{}'::jsonb), ('{"on_tie": "first"}'), ('{"ordering": "ts desc"}'),
                        ('{"ordering": "ts", "partial_update": "ignore_nulls"}'),
                        ('{"partial_update": "ignore_defaults"}'),
                        ('{"ordering": "ts", "delete_column": "op", "delete_value": "d"}'),
                        ('{"column_merge": "ts: sum, a: first"}')) o (options)
GROUP BY options, id ORDER BY options::text COLLATE "C", id;

-- "arrival" overrides input order.
SELECT id, hudimerge.merge_agg(c, '{"arrival": "n"}' ORDER BY ts) FROM changes c GROUP BY id ORDER BY id;

-- Rows of a subquery, NULL rows, no rows, and a window
SELECT hudimerge.merge_agg(s, '{"ordering": "ts"}') FROM (SELECT ts, a FROM changes WHERE id = 2) s;
SELECT k, hudimerge.merge_agg(c, '{"ordering": "ts"}')
FROM generate_series(2, 3) k LEFT JOIN changes c ON id = k GROUP BY k ORDER BY k;
SELECT n, hudimerge.merge_agg(c, '{"ordering": "ts", "partial_update": "ignore_nulls"}') OVER w,
       hudimerge.merge_agg(c, '{"arrival": "ts", "column_merge": "n: sum"}') OVER w
FROM changes c WHERE id = 1 WINDOW w AS (ORDER BY n) ORDER BY n;

-- One key with more records than fit in work_mem, out of arrival order
CREATE TABLE hot AS
SELECT n * 7919 % 20011 AS n, 1 AS hits, ARRAY[n % 1000] AS seen, n::text AS first_note
FROM generate_series(1, 20010) n;
SET work_mem = '64kB';
SELECT (m).n, (m).hits, cardinality((m).seen), (m).first_note = (SELECT first_note FROM hot WHERE n = 1) AS first
FROM (SELECT hudimerge.merge_agg(
        h, '{"arrival": "n", "column_merge": "hits: sum, seen: union, first_note: first"}') m
      FROM hot h) s;
SELECT (m).hits, cardinality((m).seen)
FROM (SELECT hudimerge.merge_agg(h, '{"column_merge": "hits: sum, seen: union"}') m FROM hot h) s;
SELECT (hudimerge.merge_agg(h, '{"arrival": "n"}')).n FROM hot h;
RESET work_mem;

-- One step
CREATE TYPE contact AS (ts int, city text, omits text[], _hoodie_is_deleted boolean);
SELECT label, hudimerge.merge(stored::contact, incoming::contact,
                              '{"ordering": "ts", "missing_column": "omits"}')
FROM (VALUES ('newer', '(1,Oslo,,)', '(2,Rome,,)'),
             ('late', '(2,Oslo,,)', '(1,Rome,,)'),
             ('partial', '(1,Oslo,,)', '(2,,{city},)'),
             ('partial again', '(2,Oslo,{city},)', '(3,,{city},)'),
             ('gap filled late', '(2,,{city},)', '(1,Rome,,)'),
             ('deleted', '(1,Oslo,,)', '(2,,,t)'),
             ('late after delete', '(2,,,t)', '(1,Rome,,)'),
             ('nothing stored', NULL, '(1,Rome,,)'),
             ('nothing incoming', '(1,Oslo,,)', NULL),
             ('neither', NULL, NULL)) v (label, stored, incoming);

CREATE DOMAIN located AS contact CHECK ((VALUE).ts < 10);
SELECT hudimerge.merge('(4,,,)'::located, '(5,,,)'::located, '{"column_merge": "ts: sum"}');

\set VERBOSITY terse
SELECT hudimerge.merge('(5,,,)'::located, '(5,,,)'::located, '{"column_merge": "ts: sum"}');
SELECT hudimerge.merge(1, 2, '{}');
SELECT hudimerge.merge(ROW(1), ROW('a'::text), '{}');
SELECT hudimerge.merge(c, c, NULL) FROM changes c;
SELECT hudimerge.merge_agg(id, '{}') FROM changes;
SELECT hudimerge.merge_agg(c, '{"ordering": "a"}') FROM changes c;
SELECT hudimerge.merge_agg(c, '{"arrival": "a"}') FROM changes c;
SELECT hudimerge.merge_agg(c, jsonb_build_object('unavailable_value', n::text)) FROM changes c;

DROP DOMAIN located;
DROP TYPE contact;
DROP TABLE changes, hot;
