/*
 * marks.h
 *	  Stored marks: one row for each key that has any.  Lists are of HmMark.
 */
#ifndef HM_MARKS_H
#define HM_MARKS_H

#include "merge/merge.h"
#include "storage/payload.h"
#include "storage/side_table.h"

typedef struct HmMarksScan
{
	const HmStore *store;
	HmSideScan rows;
} HmMarksScan;

extern bool hm_marks_exist(Oid relid, bool logged, Snapshot snapshot);

/* A copy of a key's marks, in the current memory context; NIL if it has none. */
extern List *hm_marks_get(const HmStore *store, const Datum *key, Snapshot snapshot);

/*
 * The transaction that wrote the key's current marks, if it is another one and 'snapshot' does not
 * see it; else InvalidTransactionId.
 */
extern TransactionId hm_marks_written_since(const HmStore *store, const Datum *key,
											Snapshot snapshot);

/* Replace a key's marks; NIL removes them.  The caller has the key locked. */
extern void hm_marks_set(const HmStore *store, const Datum *key, List *marks, CommandId cid);

/*
 * hm_marks_set() for many keys, each at most once.  Index entries are sorted within 'kilobytes',
 * and may be missing until hm_marks_loader_end(), so do not look up those keys before then.  Pass
 * may_have_old = false only for a key known to have no marks.  The loader lives in the current
 * memory context.
 */
typedef struct HmMarksLoader HmMarksLoader;

extern HmMarksLoader *hm_marks_loader_begin(const HmStore *store, CommandId cid, int kilobytes);
extern void hm_marks_load(HmMarksLoader *loader, const Datum *key, List *marks, bool may_have_old);
extern void hm_marks_loader_end(HmMarksLoader *loader);

extern void hm_marks_scan(HmMarksScan *scan, const HmStore *store, Snapshot snapshot);

/*
 * A scan returns the rows in the order of their hashes, and a position is a hash as an unsigned
 * number in that order.  So a scan can be resumed from the position of an earlier one's row.
 */
extern void hm_marks_scan_from(HmMarksScan *scan, const HmStore *store, Snapshot snapshot,
							   uint64 position);
extern uint64 hm_marks_position(const HmMarksScan *scan);
extern bool hm_marks_next(HmMarksScan *scan);
extern void hm_marks_end(HmMarksScan *scan);

/* Does the current key have a tombstone, and when was it sent? */
extern bool hm_marks_deleted_at(const HmMarksScan *scan, TimestampTz *sent_at);

/* The current key, as a tuple, and its marks. */
extern List *hm_marks_read(const HmMarksScan *scan, HeapTuple *key);

/* The current row's payload, and its decoding, which needs a store of the same definition. */
extern Datum hm_marks_payload(const HmMarksScan *scan);
extern List *hm_marks_decode(const HmStore *store, Datum payload, HeapTuple *key);

/*
 * Is the current row the one that a lookup of its key finds, and stamped as the key is now hashed?
 */
extern bool hm_marks_are_in_place(const HmMarksScan *scan, Snapshot snapshot);

/*
 * Store the current row again under its key's present hash and stamp.  If the key has another row
 * there, 'combine' makes one list of the two.
 */
typedef List *(*HmCombineMarks)(List *older, List *newer, void *arg);
extern void hm_marks_put_in_place(HmMarksScan *scan, HmCombineMarks combine, void *arg,
								  CommandId cid);

/* Append marks to a payload; and read up to 'count' of them back, as copies. */
extern void hm_marks_put(StringInfo payload, List *marks);
extern List *hm_marks_take(HmPayloadReader *reader, int count);

/* Delete all of a table's marks but its tombstones.  The caller keeps writers out. */
extern void hm_marks_keep_tombstones(const HmStore *store);

/* Delete all of a table's marks, logged or not.  The caller keeps writers out. */
extern void hm_marks_forget(Oid relid);

/* The tombstone among a key's marks, or NULL. */
extern HmMark *hm_marks_tombstone(List *marks);

#endif
