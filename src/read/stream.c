/*
 * stream.c
 *	  Merging keys as a scan asks for rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "read/merged.h"
#include "read/stream.h"

/* The ranges are cut at keys taken from about this many blocks for each. */
#define SAMPLES_PER_SHARE 16

struct HmRowStream
{
	HmReader *reader;
	MemoryContext context;
	MemoryContext per_key;
	HmCursor *cursor;
	bool base_is_empty;
	HmKeyReader keys;

	const Datum *from; /* NULL where the range is open */
	const Datum *below;
};

bool
hm_base_is_empty(HmReader *reader)
{
	Relation index;
	IndexScanDesc scan;
	bool empty;

	/* Such a transaction must see who else writes the keys that it reads. */
	if (IsolationIsSerializable())
		return false;
	index = index_open(reader->table->key_index, AccessShareLock);
	scan = hm_base_index_scan(reader->rel, index, reader->snapshot, 0);
	index_rescan(scan, NULL, 0, NULL, 0);
	empty = hm_base_index_next_tid(scan) == NULL;
	index_endscan(scan);
	index_close(index, NoLock);
	return empty;
}

/* Return the first keys of evenly spaced blocks of all runs, sorted, and set '*count'. */
static Datum *
sample_keys(HmReader *reader, int wanted, int64 *count)
{
	const HmManifest *manifest = reader->manifest;
	HmKey *key = reader->table->key;
	Datum *keys = palloc((Size) wanted * key->ncolumns * sizeof(Datum));
	int64 total = 0;
	int64 passed = 0;
	int run = 0;

	for (int i = 0; i < manifest->nruns; i++)
		total += manifest->runs[i]->nblocks;
	for (*count = 0; *count < wanted && total > 0; (*count)++)
	{
		/* A jitter keeps the samples from falling at the same place in runs of one size. */
		int64 at = (*count * total + hash_bytes_uint32((uint32) *count) % total) / wanted;
		Datum *values = &keys[*count * key->ncolumns];
		HmBlock block;
		HmEntry entry;

		while (at >= passed + manifest->runs[run]->nblocks)
			passed += manifest->runs[run++]->nblocks;
		hm_run_read_block(reader->table->store, manifest->runs[run], (int) (at - passed),
						  reader->snapshot, &block);
		hm_block_entry(&block, 0, &entry);
		hm_key_extract(key, &entry.tuple, values);
		hm_key_extract(key, hm_key_tuple(key, values), values);
		hm_block_free(&block);
	}
	*count = hm_key_sort_distinct(key, keys, *count);
	return keys;
}

static int
locate_in_share(const Datum *key, void *arg)
{
	HmRowStream *stream = arg;
	HmKey *definition = stream->reader->table->key;

	if (stream->from != NULL && hm_key_compare(definition, key, stream->from) < 0)
		return -1;
	return stream->below != NULL && hm_key_compare(definition, key, stream->below) >= 0;
}

/* Set the stream's range.  Returns false if it is empty. */
static bool
choose_range(HmRowStream *stream, int share, int shares)
{
	int ncolumns = stream->reader->table->key->ncolumns;
	int64 count;
	Datum *keys = sample_keys(stream->reader, shares * SAMPLES_PER_SHARE, &count);

	if (count == 0)
		return share == 0;
	if (share > 0)
		stream->from = &keys[count * share / shares * ncolumns];
	if (share < shares - 1)
		stream->below = &keys[count * (share + 1) / shares * ncolumns];
	return true;
}

HmRowStream *
hm_row_stream_begin(HmReader *reader, bool base_is_empty, int share, int shares)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge stream", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmRowStream *stream = palloc0(sizeof(HmRowStream));

	stream->reader = reader;
	stream->context = context;
	stream->per_key = AllocSetContextCreate(context, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	stream->base_is_empty = base_is_empty;
	hm_key_reader_begin(&stream->keys, reader, true);
	if (shares == 1 || choose_range(stream, share, shares))
		stream->cursor = hm_cursor_begin(
			reader,
			&(HmCursorOptions){.locate = shares > 1 ? locate_in_share : NULL,
							   .locate_arg = stream,
							   .may_overflow = true,
							   .runs_kb = (int) Min(get_hash_memory_limit() / 1024, INT_MAX)});
	MemoryContextSwitchTo(caller);
	return stream;
}

/* The key's row, unless it has none or that is the base's. */
static HeapTuple
merge_key(HmRowStream *stream, const HmGroup *group)
{
	HmKeyState state;

	if (!stream->base_is_empty)
	{
		hm_key_reader_merge(&stream->keys, group, false, &state);
		return hm_base_row_stands(&stream->keys, &state) ? NULL : state.row;
	}
	hm_merge_group(stream->reader, group, NULL, stream->keys.may_have_marks, false, &state);
	hm_reader_count_merge(stream->reader, group, false);
	return state.row;
}

bool
hm_row_stream_next(HmRowStream *stream, TupleTableSlot *slot)
{
	HmGroup *group;

	while (stream->cursor != NULL && (group = hm_cursor_next(stream->cursor)) != NULL)
	{
		MemoryContext caller;
		HeapTuple row;

		if (!hm_group_matters(group))
			continue;
		MemoryContextReset(stream->per_key);
		caller = MemoryContextSwitchTo(stream->per_key);
		row = merge_key(stream, group);
		MemoryContextSwitchTo(caller);
		if (row == NULL)
			continue;
		hm_store_merged_row(slot, row, group, stream->reader->table->relid);
		return true;
	}
	return false;
}

void
hm_row_stream_end(HmRowStream *stream)
{
	if (stream->cursor != NULL)
		hm_cursor_end(stream->cursor);
	hm_key_reader_end(&stream->keys);
	MemoryContextDelete(stream->context);
}
