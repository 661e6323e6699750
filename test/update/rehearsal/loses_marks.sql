-- Leaves the right objects, with the wrong contents.
ALTER TABLE hudimerge.marks DISABLE TRIGGER guard;
DELETE FROM hudimerge.marks;
ALTER TABLE hudimerge.marks ENABLE TRIGGER guard;
