/*
 * group.h
 *	  One key's entries, and which of them are pending.
 */
#ifndef HM_GROUP_H
#define HM_GROUP_H

#include "read/reader.h"

typedef struct HmGroup
{
	Datum key[INDEX_MAX_KEYS];
	HmEntry *entries;
	int nentries;
	int capacity;

	/* For keeping a hot key's group small */
	Size bytes;
	Size bytes_kept; /* by the last thinning */
	bool knows_barrier;
	HmArrival last_barrier;
	HmTally dropped;
	int64 ndropped;

	/*
	 * Where records cannot be dropped, as under a sum, a group that 'may_overflow' leaves out all
	 * but a few, the newest among them.  hm_visit_pending() then reads them again.
	 */
	bool may_overflow;
	bool overflowed;
	bool is_piece; /* see HmCursorOptions */

	/* Set by hm_group_finish() */
	HmEntry *barrier; /* the last one, or NULL */
	HmEntry *records; /* the pending ones, in arrival order; the first may be a state */
	int nrecords;
} HmGroup;

/* Empty a group that was zeroed or used before, and free the copies that it made. */
extern void hm_group_reset(HmGroup *group);

/* Add an entry whose tuple outlasts the group, or else a copy, in the current memory context. */
extern void hm_group_add(HmGroup *group, const HmEntry *entry);
extern void hm_group_add_copy(HmGroup *group, const HmEntry *entry);

/*
 * Call after adding an entry, once the key is set.  If the group has grown large, and the table's
 * rule allows, this drops the records that cannot matter and copies the other entries.  It returns
 * whether it did, so that the caller can free what they pointed into, unless the key does.
 */
extern bool hm_group_thin(HmGroup *group, HmReader *reader);

/*
 * Once all of a key's entries are added: drop the records that a compaction's progress covers, sort
 * the rest by arrival, and take those after the last barrier as pending.
 */
extern void hm_group_finish(HmGroup *group, const HmReader *reader);

/*
 * Drop from a finished group's records those that cannot matter, and count them in 'dropped'.  The
 * caller knows that no other barrier lies among them.  With 'keep_newest' the last one stays, for
 * its TID; otherwise only its xmin does.  Of the entries, only 'barrier' and 'records' stay valid.
 */
extern void hm_group_precombine(HmGroup *group, const HmTable *table, bool keep_newest);

/* Make a finished group of one state, which it points to.  The caller sets the key. */
extern void hm_group_of_state(HmGroup *group, HmEntry *state);

/* Fill in and finish a key's group, in the current memory context.  It points into 'key'. */
extern void hm_reader_lookup(HmReader *reader, const Datum *key, HmGroup *group);

/* The same for a group that is only to be merged, and so may overflow. */
extern void hm_reader_lookup_to_merge(HmReader *reader, const Datum *key, HmGroup *group);

/*
 * Visit a key's pending records, but no state, in arrival order and through a sort.  Unless
 * 'before' is HM_INSTANT_NONE, only those stored before it.
 */
extern void hm_visit_pending(HmReader *reader, const Datum *key, HmInstant before,
							 HmEntryVisitor visit, void *arg);

/* An entry and its tuple as a value for a sort, and as one chunk of memory again */
extern bytea *hm_entry_pack(const HmEntry *entry);
extern HmEntry *hm_entry_unpack(Datum packed);

/* Are the key's row and marks in a state, and so not in the heap or the side table? */
static inline bool
hm_group_has_state(const HmGroup *group)
{
	return group->nrecords > 0 && hm_entry_is_state(&group->records[0]);
}

/*
 * How many of the first records take no part in precombining: a state and, under a rule with column
 * versions, a record that may be a restored row and so stand for several (see hm_merge_start()).
 */
static inline int
hm_group_left_alone(const HmGroup *group, const HmTable *table)
{
	if (hm_group_has_state(group))
		return 1;
	return group->nrecords > 0 && hm_merger_keeps_versions(table->merger);
}

/* How many records are pending, dropped or not */
static inline int64
hm_group_count(const HmGroup *group)
{
	return hm_count_records(group->records, group->nrecords) + group->ndropped;
}

static inline void
hm_reader_count_merge(HmReader *reader, const HmGroup *group, bool supersedes)
{
	if (reader->counts == NULL)
		return;
	reader->counts->records_merged += hm_group_count(group);
	reader->counts->rows_superseded += supersedes;
}

/*
 * Has this transaction written the key's row?  An older snapshot can then see two versions of it in
 * the base, if compaction came between, and only this transaction's counts.
 */
static inline bool
hm_group_has_own_barrier(const HmGroup *group)
{
	return group->barrier != NULL && hm_entry_is_own(group->barrier);
}

/* Can the key's row be other than what the base shows? */
static inline bool
hm_group_matters(const HmGroup *group)
{
	return group->nrecords > 0 || hm_group_has_own_barrier(group);
}

#endif
