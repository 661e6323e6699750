/*
 * candidates.c
 *	  Collecting the keys that a scan of a secondary btree needs an overlay for.
 */
#include "postgres.h"

#include "index/candidates.h"
#include "index/digest.h"
#include "read/probe.h"

/* Each candidate costs a lookup in the delta; with more, the whole table's overlay is cheaper. */
#define MAX_CANDIDATES 1000

typedef struct Search
{
	const HmTable *table;
	Relation index;
	HmIndexKeys *conditions;
	Datum *keys;
	int64 count;
} Search;

/* Add a copy of the tuple's key to the candidates.  Returns false if there are too many. */
static bool
add_key_of(Search *search, HeapTuple tuple)
{
	HmKey *key = search->table->key;
	Datum *values = &search->keys[search->count * key->ncolumns];

	if (search->count == MAX_CANDIDATES)
		return false;
	hm_key_extract(key, tuple, values);

	/* The values point into the caller's tuple, so take them again from a copy. */
	hm_key_extract(key, hm_key_tuple(key, values), values);
	search->count++;
	return true;
}

/*
 * Add the keys of the base rows that match: pending records may change or delete those rows.
 * Returns false if there are too many.
 */
static bool
search_base(Search *search, HmReader *reader, ScanKey scan_keys, int nscan_keys)
{
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(RelationGetDescr(reader->rel), &TTSOpsBufferHeapTuple);
	IndexScanDesc scan =
		hm_base_index_scan(reader->rel, search->index, reader->snapshot, nscan_keys);
	bool room = true;

	index_rescan(scan, scan_keys, nscan_keys, NULL, 0);
	while (room && hm_base_index_next_tid(scan) != NULL)
		if (hm_base_index_fetch(scan, slot))
			room = add_key_of(search, ExecFetchSlotHeapTuple(slot, false, NULL));
	ExecDropSingleTupleTableSlot(slot);
	index_endscan(scan);
	return room;
}

/* Visitor that adds an entry's key if the entry could make the key's row match. */
static bool
consider_entry(HmEntry *entry, void *arg)
{
	Search *search = arg;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	if (hm_entry_matches_anything(search->table, entry))
		return add_key_of(search, &entry->tuple);
	if (!hm_entry_has_values(entry))
		return true;
	hm_index_values(search->table, search->index, &entry->tuple, values, isnull);
	return !hm_index_keys_match(search->conditions, values, isnull) ||
		   add_key_of(search, &entry->tuple);
}

/* Add the keys of the entries that match.  Returns false if there are too many. */
static bool
search_delta(Search *search, HmReader *reader)
{
	const HmDigestKind *kind = hm_digest_kind(search->table, search->index, search->conditions);

	for (int i = 0; i < reader->manifest->nruns; i++)
	{
		HmRun *run = reader->manifest->runs[i];
		Bitmapset *blocks = hm_digest_blocks(reader, run, search->index, kind, search->conditions);

		for (int number = -1; (number = bms_next_member(blocks, number)) >= 0;)
			if (!hm_reader_visit_block(reader, run, number, false, consider_entry, search))
				return false;
		bms_free(blocks);
	}
	return hm_reader_visit_loose(reader, false, consider_entry, search);
}

int64
hm_index_candidates(HmReader *reader, Relation index, ScanKey scan_keys, int nscan_keys,
					HmIndexKeys *conditions, Datum **candidates)
{
	Search search = {reader->table, index, conditions};

	if (!hm_table_defers(reader->table) || RelationGetIndexExpressions(index) != NIL ||
		RelationGetIndexPredicate(index) != NIL)
		return -1;
	*candidates = search.keys =
		palloc(sizeof(Datum) * MAX_CANDIDATES * reader->table->key->ncolumns);
	if (!search_base(&search, reader, scan_keys, nscan_keys) || !search_delta(&search, reader))
		return -1;
	return hm_key_sort_distinct(reader->table->key, search.keys, search.count);
}
