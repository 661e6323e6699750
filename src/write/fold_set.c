/*
 * fold_set.c
 *	  Folding key after key, with the next one's page on its way into the CPU's cache.
 *
 * Fetching a row often prunes its page, which reads all over it, and would wait for one cache miss
 * after another.  No pin is kept after the prefetch, as it would stop the page from being pruned.
 */
#include "postgres.h"

#include "storage/bufmgr.h"
#include "utils/memutils.h"

#include "storage/leaves.h"
#include "util/prefetch.h"
#include "write/fold.h"
#include "write/fold_set.h"

/* One key's records in the set, and where its base row probably is */
typedef struct KeyRecords
{
	int64 start; /* of the key's records; the set's count if there is no key left */
	int64 end;
	ItemPointerData candidate; /* may be invalid */
	Size room;
} KeyRecords;

/*
 * Find the records of the key at 'start'.  If 'leaves' is given and has exactly one entry for the
 * key, take that as the candidate TID and prefetch its page.
 */
static KeyRecords
locate_key(HmFold *fold, HmLeafReader *leaves, HmRecordSet *set, int64 start)
{
	KeyRecords found = {start, start};
	Datum key[INDEX_MAX_KEYS];
	HeapTuple first;
	ItemPointer candidates;
	Buffer buffer;

	if (start == set->count)
		return found;
	found.end = hm_record_set_end_of_key(set, start);
	first = &hm_record_set_entry(set, start)->tuple;
	found.room = first->t_len;
	hm_key_extract(set->table->key, first, key);

	/* Several entries are left to a search by the index, which alone kills the dead ones. */
	if (leaves == NULL || hm_leaf_reader_find(leaves, key, &candidates) != 1)
		return found;
	found.candidate = *candidates;
	buffer = ReadBuffer(fold->rel, ItemPointerGetBlockNumber(candidates));
	hm_prefetch_lines(BufferGetPage(buffer), BLCKSZ / HM_CACHE_LINE_BYTES);
	ReleaseBuffer(buffer);
	return found;
}

static void
fold_key(HmFold *fold, HmRecordSet *set, const KeyRecords *current, CommandId cid)
{
	int count = (int) (current->end - current->start);
	HmEntry *records = palloc_extended(count * sizeof(HmEntry), MCXT_ALLOC_HUGE);
	Datum key[INDEX_MAX_KEYS];

	for (int i = 0; i < count; i++)
		records[i] = *hm_record_set_entry(set, current->start + i);
	hm_key_extract(set->table->key, &records[0].tuple, key);
	hm_claim_follow(&fold->claim, current->candidate, current->room);
	hm_fold_records(fold, key, records, count, cid);
}

void
hm_fold_set(Relation rel, HmRecordSet *set, CommandId cid)
{
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	HmLeafReader *leaves = NULL;
	HmFold fold;
	KeyRecords current;

	Assert(set->closed);

	hm_fold_begin(&fold, rel, false, false);
	if (set->count > 1)
		leaves = hm_leaf_reader_create(rel, fold.claim.probe.index);
	current = locate_key(&fold, leaves, set, 0);
	while (current.start < set->count)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);
		KeyRecords next = locate_key(&fold, leaves, set, current.end);

		fold_key(&fold, set, &current, cid);
		current = next;
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
	}
	hm_fold_end(&fold);
	MemoryContextDelete(per_key);
}
