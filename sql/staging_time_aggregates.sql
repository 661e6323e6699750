-- commit_time_agg and event_time_agg
CREATE TABLE events (id int, ts bigint, seq int, note text);
INSERT INTO events VALUES
  (1, 3, 1, 'newest'), (1, 2, 2, 'late'), (2, 5, 3, 'tied first'), (2, 5, 4, 'tied last'),
  (3, 1, 5, 'older'), (3, 9, 6, NULL);

-- A NULL value is a value like any other.
SELECT id, hudimerge.commit_time_agg(note ORDER BY seq) AS by_commit,
       hudimerge.commit_time_agg(note ORDER BY seq DESC) AS reversed,
       hudimerge.event_time_agg(note, ts ORDER BY seq) AS by_event,
       hudimerge.event_time_agg(note, ts, -seq) AS first_of_tie
FROM events GROUP BY id ORDER BY id;

SELECT hudimerge.commit_time_agg(e ORDER BY seq), hudimerge.event_time_agg(e, ts, seq)
FROM events e GROUP BY id ORDER BY id;

SELECT hudimerge.commit_time_agg(note) IS NULL AS by_commit,
       hudimerge.event_time_agg(note, ts) IS NULL AS by_event
FROM events WHERE false;

-- Orderings of other types
SELECT hudimerge.event_time_agg(n, n::numeric / 7) AS by_numeric,
       hudimerge.event_time_agg(n, n::text) AS by_text,
       hudimerge.event_time_agg(n, ARRAY[n % 3, -n]) AS by_array,
       hudimerge.event_time_agg(n, ROW(n % 2, n)) AS by_row,
       hudimerge.event_time_agg(n, make_interval(days => -n)) AS by_interval
FROM generate_series(1, 12) n;

-- Winners that grow and shrink, and expanded arrays
SELECT length(hudimerge.event_time_agg(repeat('x', n * 997 % 20000), n)) AS length,
       hudimerge.event_time_agg(array_append(ARRAY[0], n), array_append(ARRAY[0], n)) AS expanded
FROM generate_series(1, 100) n;

-- Each argument has its own collation, though the call has none.
CREATE COLLATION bytewise (provider = libc, locale = 'C');
CREATE TABLE words (label text COLLATE "POSIX", word text COLLATE bytewise);
INSERT INTO words VALUES ('lower', 'a'), ('upper', 'B');
SELECT hudimerge.event_time_agg(label, word) FROM words;
SELECT hudimerge.event_time_agg(label, word) OVER () FROM words;
SELECT hudimerge.event_time_agg(label, word) OVER (), hudimerge.event_time_agg(word, label) OVER ()
FROM words;

SELECT seq, hudimerge.event_time_agg(note, ts) OVER (ORDER BY seq) AS running,
       hudimerge.commit_time_agg(note) OVER (ORDER BY seq ROWS 1 PRECEDING) AS latest
FROM events ORDER BY seq;

\set VERBOSITY sqlstate
SELECT hudimerge.event_time_agg(note, nullif(ts, 2)) FROM events;
SELECT hudimerge.event_time_agg(note, ts, NULL::int) FROM events;
SELECT hudimerge.event_time_agg(note, point(ts, ts)) FROM events;
\set VERBOSITY default

-- A hash aggregate that spills agrees with DISTINCT ON, and a parallel one with max().
CREATE TABLE many WITH (parallel_workers = 2) AS
SELECT n % 5000 AS id, n % 3 AS part, md5(n::text) COLLATE "C" AS version, nullif(n, 77) AS n
FROM generate_series(1, 40000) n;
ANALYZE many;
CREATE VIEW wrong AS
SELECT count(*) AS groups, count(*) FILTER (WHERE (a.latest, a.n) IS DISTINCT FROM (d.m, d.n)) AS wrong
FROM (SELECT id, hudimerge.event_time_agg(m, version) AS latest,
             hudimerge.event_time_agg(n, version) AS n
      FROM many m GROUP BY id) a
FULL JOIN (SELECT DISTINCT ON (id) id, m, n FROM many m ORDER BY id, version DESC) d USING (id);

SET hudimerge.enable_latest_rows = off;
SET work_mem = '64kB';
SET enable_sort = off;
SET max_parallel_workers_per_gather = 0;
EXPLAIN (COSTS OFF) SELECT hudimerge.event_time_agg(m, version) FROM many m GROUP BY id;
TABLE wrong;
RESET work_mem;

SET max_parallel_workers_per_gather = 2;
SET parallel_leader_participation = off;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
PREPARE in_parallel AS
SELECT part, hudimerge.event_time_agg(m, version) AS latest, max(version)
FROM many m GROUP BY 1;
EXPLAIN (COSTS OFF) EXECUTE in_parallel;
CREATE TABLE found AS EXECUTE in_parallel;
SELECT part, (latest).version = max AS is_latest, (latest).part = part AS of_its_group
FROM found ORDER BY part;
SELECT hudimerge.event_time_agg(n, id = 77, n IS NULL) IS NULL AS null_value,
       hudimerge.event_time_agg(n, version) FILTER (WHERE n = 5) AS one_worker
FROM many;

DROP VIEW wrong;
DROP TABLE events, words, found, many;
DROP COLLATION bytewise;
