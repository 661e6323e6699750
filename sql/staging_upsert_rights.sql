-- upsert has the rights of the SELECT and the MERGE that it stands for.
CREATE ROLE regress_loader;
CREATE TABLE target (id int PRIMARY KEY, ts int, tenant text, secret text);
CREATE TABLE source (id int, ts int, tenant text, gone boolean, private text);
INSERT INTO target VALUES (1, 1, 'mine', 's'), (2, 1, 'theirs', 's');
INSERT INTO source VALUES (1, 2, 'mine', false), (3, 2, 'mine', false);
\set VERBOSITY terse
\set upsert 'SET ROLE regress_loader; SELECT * FROM hudimerge.upsert(''target'', ''source'', :''options''); RESET ROLE'
\set options '{"ordering": "ts"}'

:upsert;
GRANT SELECT (id, ts, tenant, gone) ON source TO regress_loader;
:upsert;
GRANT SELECT (id, ts), INSERT (id, ts, tenant) ON target TO regress_loader;
:upsert;
GRANT UPDATE (ts, tenant) ON target TO regress_loader;
:upsert;

\set options '{"ordering": "ts", "delete_column": "gone"}'
:upsert;
GRANT DELETE, UPDATE (secret) ON target TO regress_loader;
:upsert;

-- Row security: no row is written that a policy forbids, and none that it hides is overwritten.
GRANT SELECT ON target TO regress_loader;
ALTER TABLE target ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON target USING (tenant = 'mine');
:upsert;
UPDATE source SET tenant = 'theirs' WHERE id = 1;
:upsert;
UPDATE source SET id = 2, tenant = 'mine' WHERE id = 1;
:upsert;
UPDATE source SET gone = true WHERE id = 2;
:upsert;

ALTER TABLE source ENABLE ROW LEVEL SECURITY;
:upsert;

TABLE target ORDER BY id;
DROP TABLE target, source;
DROP ROLE regress_loader;
