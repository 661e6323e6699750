/*
 * stream.c
 *	  Merging keys as a scan asks for rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "read/merged.h"
#include "read/stream.h"

struct HmRowStream
{
	HmReader *reader;
	MemoryContext context;
	MemoryContext per_key;
	HmCursor *cursor;
	bool base_is_empty;
	HmKeyReader keys;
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

HmRowStream *
hm_row_stream_begin(HmReader *reader, bool base_is_empty, HmKeyRange *range)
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
	stream->cursor = hm_cursor_begin(
		reader, &(HmCursorOptions){.locate = range != NULL ? hm_locate_in_range : NULL,
								   .locate_arg = range,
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

	while ((group = hm_cursor_next(stream->cursor)) != NULL)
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
	hm_cursor_end(stream->cursor);
	hm_key_reader_end(&stream->keys);
	MemoryContextDelete(stream->context);
}
