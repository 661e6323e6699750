-- A sound update: a new function, and a rewrite of storage that holds data.
CREATE FUNCTION hudimerge.rehearsal() RETURNS int RETURN 1;
COMMENT ON FUNCTION hudimerge.rehearsal() IS 'new in this version';
CLUSTER hudimerge.marks USING marks_index;
