/*
 * digest.h
 *	  Which blocks of a run can have records that match a scan of a btree.
 *
 * A run that is searched gets a digest, which leads from indexed values to blocks.  A run never
 * changes, so a digest is good under any snapshot that sees it.
 */
#ifndef HM_INDEX_DIGEST_H
#define HM_INDEX_DIGEST_H

#include "index/digest_kind.h"
#include "read/reader.h"

/* The key columns of an index of plain columns, from a record. */
extern void hm_index_values(const HmTable *table, Relation index, HeapTuple tuple, Datum *values,
							bool *isnull);

/* Under a partial rule, a delete event can bring back any value from the marks. */
static inline bool
hm_entry_matches_anything(const HmTable *table, const HmEntry *entry)
{
	return (entry->flags & HM_ENTRY_DELETE) && !hm_rule_picks_a_record(table->rule);
}

static inline bool
hm_entry_has_values(const HmEntry *entry)
{
	return (entry->flags & (HM_ENTRY_DELETE | HM_ENTRY_BARRIER)) == 0;
}

/* The cheapest kind that serves these conditions */
extern const HmDigestKind *hm_digest_kind(const HmTable *table, Relation index,
										  HmIndexKeys *conditions);

/*
 * Return the numbers of the run's blocks that may have a matching entry, in the current memory
 * context.  May read the run to make its digest.  Without a digest, all blocks are returned.
 */
extern Bitmapset *hm_digest_blocks(HmReader *reader, HmRun *run, Relation index,
								   const HmDigestKind *kind, HmIndexKeys *conditions);

#endif
