-- upsert_needs, and rights and row security under merge keys and outcomes
\set VERBOSITY terse
CREATE ROLE regress_ingest;
CREATE TABLE t (k int PRIMARY KEY, ts int, tenant text, v text, gone boolean)
  USING hudimerge WITH (ordering = ts, delete_column = gone);
INSERT INTO t SELECT k, 1, 'mine', 'first' FROM generate_series(1, 4) k;
GRANT INSERT ON t TO regress_ingest;

SET ROLE regress_ingest;
INSERT INTO t VALUES (1, 2, 'mine', 'refused');
SELECT hudimerge.delete_event('t', '{"k": 3, "ts": 2}');
ALTER TABLE t SET (upsert_needs = insert);
RESET ROLE;

-- With upsert_needs = insert the role can overwrite and delete by records, and by nothing else.
ALTER TABLE t SET (upsert_needs = insert);
SET ROLE regress_ingest;
INSERT INTO t VALUES (1, 2, 'mine', 'overwritten', false), (2, 2, 'mine', NULL, true);
SELECT hudimerge.delete_event('t', '{"k": 3, "ts": 2}');
COPY t (k, ts, tenant, v) FROM STDIN;
4	2	mine	copied
\.
UPDATE t SET v = 'refused';
DELETE FROM t;
INSERT INTO t VALUES (1, 3) ON CONFLICT (k) DO UPDATE SET ts = 3;
INSERT INTO t VALUES (1, 0) RETURNING v;
RESET ROLE;
TABLE t ORDER BY k;

-- It still needs INSERT.
REVOKE INSERT ON t FROM regress_ingest;
SET ROLE regress_ingest;
INSERT INTO t VALUES (1, 3);
SELECT hudimerge.delete_event('t', '{"k": 1, "ts": 3}');
RESET ROLE;

-- Row security still protects the rows that a record meets.
GRANT INSERT, SELECT ON t TO regress_ingest;
INSERT INTO t VALUES (5, 5, 'theirs', 'secret');
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON t USING (tenant = 'mine');
SET ROLE regress_ingest;
INSERT INTO t VALUES (1, 3, 'mine', 'allowed');
INSERT INTO t VALUES (5, 6, 'mine', 'refused');
SELECT hudimerge.delete_event('t', '{"k": 5, "ts": 6}');
RESET ROLE;

-- An outcome shows no row that the policies hide, even to a record that loses.
ALTER TABLE t SET (report = outcome);
SET ROLE regress_ingest;
INSERT INTO t VALUES (1, 0, 'mine', 'late') RETURNING v;
INSERT INTO t VALUES (5, 0, 'mine', 'late') RETURNING v;
RESET ROLE;
DROP POLICY own ON t;
CREATE POLICY sends ON t FOR INSERT WITH CHECK (true);
CREATE POLICY updates ON t FOR UPDATE USING (true);
CREATE POLICY reads ON t FOR SELECT USING (tenant = 'mine');
SET ROLE regress_ingest;
INSERT INTO t VALUES (5, 0, 'mine', 'late') RETURNING v;
RESET ROLE;

ALTER TABLE t DISABLE ROW LEVEL SECURITY, RESET (upsert_needs);
SET ROLE regress_ingest;
INSERT INTO t VALUES (1, 9);
RESET ROLE;
TABLE t ORDER BY k;
DROP TABLE t;

-- UPDATE is not needed on the merge key, nor on columns that records cannot change.
CREATE TABLE users (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, email text NOT NULL UNIQUE, name text,
                    joined int, secret text)
  USING hudimerge WITH (merge_key = email, insert_only = 'joined, secret');
INSERT INTO users (email, name, joined, secret) VALUES ('a', 'first', 1, 'secret');
GRANT INSERT, SELECT (id) ON users TO regress_ingest;
SET ROLE regress_ingest;
INSERT INTO users (email, name) VALUES ('a', 'refused');
RESET ROLE;
GRANT UPDATE (name) ON users TO regress_ingest;
SET ROLE regress_ingest;
INSERT INTO users (email, name, joined) VALUES ('a', 'allowed', 2) RETURNING id;
INSERT INTO users (email) VALUES ('a') RETURNING secret;
RESET ROLE;
TABLE users;

-- A view's check option holds for the row that a record returns.
CREATE VIEW recent AS SELECT * FROM users WHERE joined > 1 WITH CHECK OPTION;
INSERT INTO recent (email, name, joined) VALUES ('a', 'through the view', 2) RETURNING secret;
DROP VIEW recent;
DROP TABLE users;

-- A move needs rights on the table that the statement names, and follows that table's policies.
CREATE TABLE t (k int, tenant text, PRIMARY KEY (k, tenant)) PARTITION BY LIST (tenant)
  USING hudimerge WITH (merge_key = k);
CREATE TABLE mine PARTITION OF t FOR VALUES IN ('mine');
CREATE TABLE shared PARTITION OF t FOR VALUES IN ('shared');
CREATE TABLE theirs PARTITION OF t FOR VALUES IN ('theirs');
INSERT INTO t VALUES (1, 'shared'), (2, 'theirs'), (3, 'theirs');
GRANT INSERT, UPDATE ON t TO regress_ingest;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON t USING (tenant <> 'theirs');
SET ROLE regress_ingest;
INSERT INTO t VALUES (1, 'mine');
INSERT INTO t VALUES (2, 'mine');
RESET ROLE;

-- Rights on one partition do not reach the rows of another.
REVOKE ALL ON t FROM regress_ingest;
GRANT ALL ON mine TO regress_ingest;
SET ROLE regress_ingest;
INSERT INTO mine VALUES (3, 'mine');
RESET ROLE;
TABLE t ORDER BY k;
DROP TABLE t;
DROP ROLE regress_ingest;
