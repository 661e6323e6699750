-- Triggers see records as they were sent, and statements see merged rows.
CREATE TABLE t (k int PRIMARY KEY, ts int, v text) USING hudimerge
    WITH (ordering = 'ts', auto_compact = off);
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% % %: % -> %', TG_NAME, TG_WHEN, TG_OP, OLD, NEW;
    RETURN coalesce(NEW, OLD);
END $$;
CREATE FUNCTION tell_all() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'sent %, table %', ARRAY(SELECT s FROM sent s), ARRAY(SELECT t FROM t ORDER BY k);
    RETURN NULL;
END $$;
CREATE TRIGGER a BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION tell();
CREATE CONSTRAINT TRIGGER deferred AFTER INSERT OR UPDATE OR DELETE ON t INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION tell();
CREATE TRIGGER statement AFTER INSERT ON t REFERENCING NEW TABLE AS sent EXECUTE FUNCTION tell_all();

BEGIN;
INSERT INTO t VALUES (1, 2, 'wins'), (1, 1, 'loses');
COPY t FROM STDIN;
2	1	copied
\.
UPDATE t SET v = 'updated' WHERE k = 1;
DELETE FROM t WHERE k = 2;
\echo committing
COMMIT;

ALTER TABLE t SET (table_type = 'cow');
COPY t FROM STDIN;
1	0	loses
1	3	wins
\.

-- As on a heap, a trigger may not change the row that its statement is about to.
CREATE TABLE u (k int PRIMARY KEY, v int) USING hudimerge WITH (auto_compact = off);
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO u VALUES (OLD.k, -1);
    RETURN NEW;
END $$;
CREATE TRIGGER meddle BEFORE UPDATE ON u FOR EACH ROW EXECUTE FUNCTION meddle();
INSERT INTO u VALUES (1, 1);
UPDATE u SET v = 2;

DROP TABLE t, u;
DROP FUNCTION tell, tell_all, meddle;
