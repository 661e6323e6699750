-- The update to "next", less a comment.
CREATE FUNCTION hudimerge.rehearsal() RETURNS int RETURN 1;
CLUSTER hudimerge.marks USING marks_index;
