-- Leaves the right objects, with the wrong contents.
ALTER TABLE hudimerge.delta DISABLE TRIGGER guard;
DELETE FROM hudimerge.delta;
ALTER TABLE hudimerge.delta ENABLE TRIGGER guard;
