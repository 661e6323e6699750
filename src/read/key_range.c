/*
 * key_range.c
 *	  Sampling the keys of runs.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"

#include "read/key_range.h"
#include "storage/columns.h"

/* The ranges are cut at keys taken from this many blocks for each. */
#define SAMPLES_PER_RANGE 4

int
hm_locate_in_range(const Datum *key, void *arg)
{
	HmKeyRange *range = arg;

	if (range->after != NULL && hm_key_compare(range->definition, key, range->after) <= 0)
		return -1;
	return range->through != NULL && hm_key_compare(range->definition, key, range->through) > 0;
}

/* Get the first key of the block that has this page, as a copy in 'context'. */
static void
first_key_at(HmReader *reader, const HmRun *run, int page, MemoryContext context, Datum *key)
{
	const HmStore *store = reader->table->store;
	HmBlock block;
	HmEntry entry;

	if (run->is_bottom)
		hm_columns_key(hm_columns_open(store, &run->pages, page), 0, key);
	else
	{
		hm_run_read_block(store, run, page, reader->snapshot, &block);
		hm_block_entry(&block, 0, &entry);
		hm_key_extract(store->key, &entry.tuple, key);
	}
	MemoryContextSwitchTo(context);
	hm_key_extract(store->key, hm_key_tuple(store->key, key), key);
}

/* Return the first keys of evenly spaced blocks of all runs, sorted, and set '*count'. */
static Datum *
sample_keys(HmReader *reader, int wanted, int64 *count)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext per_block =
		AllocSetContextCreate(caller, "hudimerge block", ALLOCSET_DEFAULT_SIZES);
	const HmManifest *manifest = reader->manifest;
	HmKey *key = reader->table->key;
	Datum *keys = palloc((Size) wanted * key->ncolumns * sizeof(Datum));
	int64 total = 0;
	int64 passed = 0;
	int run = 0;

	for (int i = 0; i < hm_manifest_all_runs(manifest); i++)
		total += hm_manifest_run(manifest, i)->nblocks;
	for (*count = 0; *count < wanted && total > 0; (*count)++)
	{
		/* A jitter keeps the samples from falling at the same place in runs of one size. */
		int64 at = (*count * total + hash_bytes_uint32((uint32) *count) % total) / wanted;

		while (at >= passed + hm_manifest_run(manifest, run)->nblocks)
			passed += hm_manifest_run(manifest, run++)->nblocks;
		MemoryContextSwitchTo(per_block);
		first_key_at(reader, hm_manifest_run(manifest, run), (int) (at - passed), caller,
					 &keys[*count * key->ncolumns]);
		MemoryContextReset(per_block);
	}
	MemoryContextDelete(per_block);
	*count = hm_key_sort_distinct(key, keys, *count);
	return keys;
}

List *
hm_split_into_ranges(HmReader *reader, int count)
{
	HmKey *key = reader->table->key;
	int64 nkeys = 0;
	Datum *keys = count > 1 ? sample_keys(reader, count * SAMPLES_PER_RANGE, &nkeys) : NULL;
	const Datum *after = NULL;
	List *ranges = NIL;

	count = (int) Min(count, Max(nkeys, 1));
	for (int i = 1; i <= count; i++)
	{
		HmKeyRange *range = palloc(sizeof(HmKeyRange));

		*range =
			(HmKeyRange){key, after, i < count ? &keys[nkeys * i / count * key->ncolumns] : NULL};
		after = range->through;
		ranges = lappend(ranges, range);
	}
	return ranges;
}
