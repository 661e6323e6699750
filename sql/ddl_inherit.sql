-- Plain inheritance passes on neither the key nor the rule.
CREATE TABLE parent (id int PRIMARY KEY, ts int, note text) USING hudimerge
  WITH (ordering = ts, auto_compact = off);
CREATE TABLE heap_child () INHERITS (parent);
CREATE TABLE merged_child (PRIMARY KEY (id)) INHERITS (parent) USING hudimerge
  WITH (ordering = 'ts desc', auto_compact = off);
CREATE TABLE adopted (id int NOT NULL, ts int NOT NULL, note text);
ALTER TABLE adopted INHERIT merged_child;
SELECT conrelid::regclass, pg_get_constraintdef(oid, true) FROM pg_constraint
WHERE conname = 'hudimerge_rule' AND conrelid::regclass::text IN ('parent', 'heap_child', 'merged_child', 'adopted')
ORDER BY conrelid::regclass::text;

INSERT INTO parent VALUES (1, 1, 'low'), (1, 2, 'high');
INSERT INTO heap_child VALUES (1, 1, 'low'), (1, 2, 'high');
INSERT INTO merged_child VALUES (1, 1, 'low'), (1, 2, 'high');
SELECT tableoid::regclass::text, * FROM parent ORDER BY 1, ts;

DROP TABLE adopted;

-- Options stay with their table, but columns change everywhere.
ALTER TABLE parent SET (type = cow);
ALTER TABLE parent ALTER ts TYPE bigint;
ALTER TABLE parent RENAME ts TO at;
SELECT t, o ->> 'ordering' AS ordering, o ->> 'table_type' AS type
FROM unnest('{parent, merged_child}'::regclass[]) t, hudimerge.options(t) o;
ALTER TABLE parent RESET (ordering), DROP at;

-- The child's rule still needs the NOT NULL that the parent's no longer does.
ALTER TABLE parent RESET (ordering);
INSERT INTO parent VALUES (2, NULL, 'allowed');
INSERT INTO merged_child VALUES (2, NULL, 'refused');
SELECT tableoid::regclass::text, * FROM parent ORDER BY 1, at;

DROP TABLE heap_child, merged_child, parent;
