/*
 * census.c
 *	  Pending records and effective marks.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "storage/marks.h"
#include "table/batch.h"
#include "table/census.h"
#include "table/cursor.h"
#include "table/merged.h"

void
hm_count_pending(Relation rel, Snapshot snapshot, int64 *records, int64 *bytes)
{
	HmReader reader;
	HmBacklog backlog;
	HmCursor *cursor;
	HmGroup *group;

	*records = *bytes = 0;
	hm_batches_flush_for_read(RelationGetRelid(rel), snapshot);
	if (!hm_reader_open(&reader, rel, snapshot))
		return;
	hm_reader_measure(&reader, PG_INT64_MAX, &backlog);
	if (backlog.all_pending)
		*records = backlog.entries;
	else
	{
		cursor = hm_cursor_begin(&reader, &(HmCursorOptions){0});
		while ((group = hm_cursor_next(cursor)) != NULL)
			*records += group->nrecords;
		hm_cursor_end(cursor);
	}
	if (*records > 0)
		*bytes = (int64) ((double) backlog.bytes * (double) *records / (double) backlog.entries);
	hm_reader_close(&reader);
}

static void
visit_pending(HmReader *reader, MemoryContext per_key, HmMarksVisitor visit, void *arg)
{
	HmCursor *cursor = hm_cursor_begin(reader, &(HmCursorOptions){0});
	HmKeyReader keys;
	HmGroup *group;

	hm_key_reader_begin(&keys, reader, true);
	while ((group = hm_cursor_next(cursor)) != NULL)
	{
		MemoryContext caller;
		HmKeyState state;

		if (!hm_group_matters(group))
			continue;
		caller = MemoryContextSwitchTo(per_key);
		hm_key_reader_merge(&keys, group, true, &state);
		if (state.marks != NIL)
			visit(reader->table, group->key, state.marks, arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
	}
	hm_key_reader_end(&keys);
	hm_cursor_end(cursor);
}

void
hm_visit_marks(Relation rel, Snapshot snapshot, HmMarksVisitor visit, void *arg)
{
	HmTable *table = hm_table_get(rel);
	MemoryContext per_key;
	HmMarksScan scan;
	HmReader reader;
	bool has_delta;

	if (!hm_table_may_have_marks(table))
		return;
	per_key = AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	hm_batches_flush_for_read(table->relid, snapshot);
	has_delta = hm_reader_open(&reader, rel, snapshot);

	hm_marks_scan(&scan, table->store, snapshot);
	while (hm_marks_next(&scan))
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);
		Datum key[INDEX_MAX_KEYS];
		HeapTuple key_tuple;
		List *marks = hm_marks_read(&scan, &key_tuple);
		HmGroup group;

		CHECK_FOR_INTERRUPTS();
		hm_key_extract(table->key, key_tuple, key);
		if (has_delta)
			hm_reader_lookup(&reader, key, &group);
		if (!has_delta || !hm_group_matters(&group))
			visit(table, key, marks, arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
	}
	hm_marks_end(&scan);

	if (has_delta)
	{
		visit_pending(&reader, per_key, visit, arg);
		hm_reader_close(&reader);
	}
	MemoryContextDelete(per_key);
}
