/*
 * fold_set.c
 *	  Folding key after key, with the next one's page on its way into the CPU's cache.
 *
 * A fetch often prunes the page, which reads all over it.  Unprepared, each read waits in turn.  No
 * pin is kept meanwhile, as it would stop the page from being pruned.
 */
#include "postgres.h"

#include "storage/bufmgr.h"
#include "utils/memutils.h"

#include "storage/leaves.h"
#include "util/prefetch.h"
#include "write/fold.h"
#include "write/fold_set.h"

/* One key's records in the set, and where its base row probably is */
typedef struct Turn
{
	int64 start; /* of the key's records; the set's count if there is no key left */
	int64 end;
	ItemPointerData candidate; /* may be invalid */
	Size room;
} Turn;

/*
 * Find the records of the key at 'start'.  If 'leaves' is given and has exactly one entry for the
 * key, take that as the candidate TID and prefetch its page.
 */
static Turn
plan_turn(HmFold *fold, HmLeafReader *leaves, HmRecordSet *set, int64 start)
{
	Turn turn = {start, start};
	Datum key[INDEX_MAX_KEYS];
	HeapTuple first;
	ItemPointer candidates;
	Buffer buffer;

	if (start == set->count)
		return turn;
	turn.end = hm_record_set_end_of_key(set, start);
	first = &hm_record_set_entry(set, start)->tuple;
	turn.room = first->t_len;
	hm_key_extract(set->table->key, first, key);

	/* Several entries are left to a search by the index, which alone kills the dead ones. */
	if (leaves == NULL || hm_leaf_reader_find(leaves, key, &candidates) != 1)
		return turn;
	turn.candidate = *candidates;
	buffer = ReadBuffer(fold->rel, ItemPointerGetBlockNumber(candidates));
	hm_prefetch_lines(BufferGetPage(buffer), BLCKSZ / HM_CACHE_LINE_BYTES);
	ReleaseBuffer(buffer);
	return turn;
}

static void
fold_key(HmFold *fold, HmRecordSet *set, const Turn *turn, CommandId cid)
{
	int count = (int) (turn->end - turn->start);
	HmEntry *records = palloc_extended(count * sizeof(HmEntry), MCXT_ALLOC_HUGE);
	Datum key[INDEX_MAX_KEYS];

	for (int i = 0; i < count; i++)
		records[i] = *hm_record_set_entry(set, turn->start + i);
	hm_key_extract(set->table->key, &records[0].tuple, key);
	hm_claim_follow(&fold->claim, turn->candidate, turn->room);
	hm_fold_records(fold, key, records, count, cid);
}

void
hm_fold_set(Relation rel, HmRecordSet *set, CommandId cid)
{
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	HmLeafReader *leaves = NULL;
	HmFold fold;
	Turn turn;

	Assert(set->closed);

	hm_fold_begin(&fold, rel, false, false);
	if (set->count > 1)
		leaves = hm_leaf_reader_create(rel, fold.claim.probe.index);
	turn = plan_turn(&fold, leaves, set, 0);
	while (turn.start < set->count)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);
		Turn next = plan_turn(&fold, leaves, set, turn.end);

		fold_key(&fold, set, &turn, cid);
		turn = next;
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
	}
	hm_fold_end(&fold);
	MemoryContextDelete(per_key);
}
