-- Damage to the stored records is an error to a reader and a row of verify(), never a wrong answer.
CREATE TABLE t (k int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = 'ts', auto_compact = off);
SELECT hudimerge.delete_event('t', '{"k": -1, "ts": 5}');
SELECT hudimerge.compact('t');
INSERT INTO t SELECT i, 1 FROM generate_series(1, 1000) i;
INSERT INTO t VALUES (-1, 1);
SELECT * FROM hudimerge.verify('t');

-- SQL is kept away from the storage, even a superuser's.
DELETE FROM hudimerge.blocks;
TRUNCATE hudimerge.marks;

CREATE FUNCTION after_damage(damage text, OUT reading text, OUT verify text) LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL session_replication_role = replica;
    EXECUTE damage;
    SELECT string_agg(part || ': ' || problem, ' ') INTO verify FROM hudimerge.verify('t');
    SELECT count(*) INTO reading FROM t;
    RAISE 'no error';
EXCEPTION WHEN OTHERS THEN
    reading := coalesce(reading, SQLSTATE);
END $$;

-- A run's header, the list of epochs, and then every row.  A connection keeps the headers that it has read.
\c
SELECT * FROM after_damage('UPDATE hudimerge.delta SET payload = set_byte(payload, 100, 255) WHERE tag >> 60 = 2');
SELECT * FROM after_damage('UPDATE hudimerge.delta SET payload = substr(payload, 1, 3) WHERE tag >> 60 = 2');
SELECT reading, regexp_replace(verify, '[0-9]+', 'N', 'g') AS verify
FROM after_damage('UPDATE hudimerge.delta SET step = step + 1 WHERE tag >> 60 = 2');
SELECT verify ~ 'belong to none' AS leaked FROM after_damage('DELETE FROM hudimerge.delta WHERE tag >> 60 = 2');
SELECT verify FROM after_damage('UPDATE hudimerge.delta SET step = step + 5 WHERE tag >> 59 = 0');
SELECT reading FROM after_damage($$UPDATE hudimerge.delta SET payload = payload || '\x00'$$);
SELECT verify FROM after_damage('DELETE FROM hudimerge.commits WHERE action = 1');
SELECT * FROM after_damage('UPDATE hudimerge.marks SET payload = set_bit(payload, 0, 1 - get_bit(payload, 0))');
SELECT verify FROM after_damage('UPDATE hudimerge.marks SET hash = hash # 4');
SELECT verify FROM after_damage('UPDATE hudimerge.delta SET tag = tag # 1 WHERE tag >> 60 = 3');

SELECT count(*) FROM t;
DROP TABLE t;
DROP FUNCTION after_damage;
