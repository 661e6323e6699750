/*
 * merged.h
 *	  A key's row: the merge of its base row, its marks and its pending records.
 */
#ifndef HM_MERGED_H
#define HM_MERGED_H

#include "read/group.h"
#include "read/outcome.h"
#include "read/probe.h"
#include "util/row_store.h"

extern bool hm_reader_may_have_marks(const HmReader *reader);

/*
 * Merge a group's pending records into its base row, in the current memory context.  Unless
 * 'all_marks' is set, marks that cannot change are left out of the result.
 */
extern void hm_merge_group(const HmReader *reader, const HmGroup *group, HeapTuple base,
						   bool may_have_marks, bool all_marks, HmKeyState *state);

/* Merges many keys under one reader's snapshot. */
typedef struct HmKeyReader
{
	HmReader *reader;
	HmProbe probe;
	bool may_have_marks;
	int probes; /* counted until the walk takes over */
	HmKeyWalk walk;

	/* Of the last key.  The tuple lasts until the next one. */
	HeapTuple base; /* NULL if it has no base row */
	ItemPointerData base_root;
	bool met_stale_version;

	/* Called, if set, for a version in the base that the snapshot sees but must not use. */
	void (*on_stale_version)(void *arg, ItemPointer root, ItemPointer version);
	void *arg;
} HmKeyReader;

/* 'many' makes it worth looking whether the table has any marks. */
extern void hm_key_reader_begin(HmKeyReader *keys, HmReader *reader, bool many);

/* Set 'base' and the fields after it. */
extern void hm_key_reader_find(HmKeyReader *keys, const HmGroup *group);

/* That, and hm_merge_group(). */
extern void hm_key_reader_merge(HmKeyReader *keys, const HmGroup *group, bool all_marks,
								HmKeyState *state);
extern void hm_key_reader_end(HmKeyReader *keys);

/* Would any scan of the base give the right answer for the last key? */
static inline bool
hm_base_row_stands(const HmKeyReader *keys, const HmKeyState *state)
{
	return state->row == keys->base && !keys->met_stale_version;
}

/* The entry that gives a merged row its TID and xmin: its state if that stands, or the newest */
static inline const HmEntry *
hm_entry_of_row(const HmGroup *group, HeapTuple row)
{
	return hm_group_has_state(group) && group->records[0].tuple.t_data == row->t_data
			   ? &group->records[0]
			   : &group->entries[group->nentries - 1];
}

/* Give a copy of a merged row the header of a live tuple, and its TID. */
extern void hm_name_merged_row(HeapTuple copy, const HmEntry *entry);

/* Store a merged row with that header and TID. */
extern void hm_add_merged_row(HmRowStore *rows, HeapTuple row, const HmGroup *group);

/* A copy of a key's row, with its TID, or NULL. */
extern HeapTuple hm_merged_row(HmReader *reader, const Datum *key);

/* The same from the key's entries.  '*base', if asked for, is a copy of its base row, or NULL. */
extern HeapTuple hm_merged_row_of_group(HmReader *reader, const HmGroup *group, HeapTuple *base);

/* The same under a snapshot.  It is NULL too if the table cannot have a delta. */
extern HeapTuple hm_merged_row_under(Relation rel, const Datum *key, Snapshot snapshot);

/*
 * A tuple with the key of the entry that a virtual TID names, or NULL if the table has none there.
 */
extern HeapTuple hm_record_at(const HmTable *table, ItemPointer tid);

#endif
