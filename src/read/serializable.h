/*
 * serializable.h
 *	  Read-write conflicts on rows that are not in the base.
 *
 * Serializable transactions merge on write, so PostgreSQL sees their writes in the base and its
 * indexes, and nothing needs a predicate lock on the side tables.  What it cannot see is the
 * read of a merged row, which has no version to lock, and whose next version a compaction may
 * write. That read takes a predicate lock on the key instead: on a TID past the end of any table,
 * made from the key's hash.
 *
 * These do nothing at other isolation levels, and may raise a serialization failure.
 */
#ifndef HM_SERIALIZABLE_H
#define HM_SERIALIZABLE_H

#include "read/reader.h"

/* Take the predicate lock, before looking for the key's versions. */
extern void hm_predicate_lock_key(const HmReader *reader, const Datum *key);

/* The same, and note a conflict with each writer of the key that the reader does not see. */
extern void hm_note_read_of_key(const HmReader *reader, const Datum *key);

/* Have so many keys been noted that the whole table was, and the others need not be? */
extern bool hm_reads_need_no_noting(const HmReader *reader);

/*
 * hm_note_read_of_key() for a version in the heap of a sorted table.  PostgreSQL's own lock on it
 * is of no use once the row has gone to a run.  One on the primary key's leaf, or on the table, is.
 */
extern void hm_note_read_of_row(Relation rel, Snapshot snapshot, TupleTableSlot *slot);

/* Note a conflict with each reader of the key.  Call it once the write is in place. */
extern void hm_note_write_of_key(Relation rel, const HmTable *table, const Datum *key);

#endif
