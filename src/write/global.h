/*
 * global.h
 *	  Keys that are unique among all the partitions of a table, with no index to keep them so.
 *
 * Each partition is keyed by the merge_key alone, and merges on write.  A key's row and marks are
 * together in one of them, its holder, which is found by looking in each.  A row is guarded by its
 * own lock.  A key with no row, and the arrival of a row in another partition, are guarded by the
 * key's insertion lock on the topmost table.  If the holder of that lock finds neither a row nor a
 * writer in any partition, the key has no row.  The lock is released before waiting for a writer.
 */
#ifndef HM_GLOBAL_H
#define HM_GLOBAL_H

#include "compat.h"
#include "write/fold.h"
#include "write/triggers.h"

/* One record that is folded at once */
typedef struct HmDelivery
{
	Relation rel; /* that it was sent to, and whose columns its tuples have */
	const Datum *key;
	HmEntry *record;
	int nrecords; /* 1, or 0 if it is known to be late: then its key's row is only looked up */
	CommandId cid;
	HmPolicy *policy; /* this and the next two are as in HmSender */
	Oid named;
	bool is_unchecked;

	/* What it led to */
	HeapTuple row; /* the key's, with the columns of 'rel'; NULL if it has none */
	bool changed_row;
	HmVersionPlace before;
	HmVersionPlace after;
} HmDelivery;

/* Fill in what a delivery led to, after the fold that wrote it. */
extern void hm_note_delivered(HmDelivery *delivery, const HmFold *fold);

/* Merge the record where its key is, and move the row if it now belongs in another partition. */
extern void hm_deliver_globally(HmDelivery *delivery);

/*
 * A statement has written 'row' with a new key, and not yet indexed it.  Wait for the key's
 * writers, and make later ones wait.  Raises a unique violation if the key has a row; but with
 * 'may_back_out', returns false if that is in this same partition.
 */
extern bool hm_reserve_global_key(Relation rel, HeapTuple row, CommandId cid, bool may_back_out);

/* Then, once the row is certain to stay: it replaces the key's past, in every partition. */
extern void hm_take_global_key(Relation rel, HeapTuple row, CommandId cid);

extern HM_NORETURN void hm_report_duplicate_key(Relation rel, const Datum *key);

#endif
