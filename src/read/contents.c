/*
 * contents.c
 *	  Pending records, effective marks, and the space that they take.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "read/contents.h"
#include "read/cursor.h"
#include "read/merged.h"
#include "storage/marks.h"
#include "storage/state.h"
#include "table/cache.h"

/* Beside its payload, a row has a header, a few columns, a line pointer and an index entry. */
#define ROW_OVERHEAD_BYTES 96

/*
 * The runs' headers give the count when every entry is known to be a pending record.  Otherwise
 * read the whole delta, to leave out barriers and the records that are already folded.
 */
HmPending
hm_count_pending(Relation rel, Snapshot snapshot)
{
	HmPending pending = {.oldest = DT_NOEND};
	HmReader reader;
	HmBacklog backlog;
	HmCursor *cursor;
	HmGroup *group;

	if (!hm_reader_open(&reader, rel, snapshot))
		return pending;
	hm_reader_measure(&reader, PG_INT64_MAX, &backlog);
	if (backlog.all_pending)
		pending = (HmPending){.records = backlog.entries, .oldest = backlog.oldest};
	else
	{
		cursor = hm_cursor_begin(
			&reader, &(HmCursorOptions){.bottom = HM_BOTTOM_NONE, .may_overflow = true});
		while ((group = hm_cursor_next(cursor)) != NULL)
		{
			pending.records += hm_group_count(group);
			if (group->overflowed)
				pending.oldest = backlog.oldest;
			for (int i = hm_group_has_state(group); i < group->nrecords; i++)
				pending.oldest = Min(pending.oldest, group->records[i].arrival.sent_at);
		}
		hm_cursor_end(cursor);
	}
	if (pending.records > 0)
		pending.bytes =
			(int64) ((double) backlog.bytes * (double) pending.records / (double) backlog.entries);
	hm_reader_close(&reader);
	return pending;
}

int64
hm_delta_size(Relation rel, Snapshot snapshot)
{
	HmReader reader;
	HmBacklog backlog;
	int64 rows;

	if (!hm_reader_open(&reader, rel, snapshot))
		return 0;
	hm_reader_measure(&reader, PG_INT64_MAX, &backlog);

	rows = backlog.loose + reader.manifest->nruns;
	hm_reader_close(&reader);
	return backlog.bytes + rows * ROW_OVERHEAD_BYTES;
}

/* Estimate the bytes of a table's rows in a side table whose index begins with the table's OID. */
static int64
size_of_rows(HmSideTable side_table, Oid relid, Snapshot snapshot)
{
	HmSideScan scan;
	int64 bytes = 0;

	hm_side_scan(&scan, side_table, snapshot, 1, (int64[]){relid});
	while (hm_side_next(&scan))
	{
		CHECK_FOR_INTERRUPTS();
		bytes += ROW_OVERHEAD_BYTES;
		for (int i = 0; i < RelationGetDescr(scan.rel)->natts; i++)
			if (TupleDescAttr(RelationGetDescr(scan.rel), i)->attlen == -1 && !scan.isnull[i])
				bytes += (int64) toast_datum_size(scan.values[i]);
	}
	hm_side_end(&scan);
	return bytes;
}

int64
hm_marks_size(Relation rel, Snapshot snapshot)
{
	return size_of_rows(RelationIsPermanent(rel) ? HM_MARKS : HM_UNLOGGED_MARKS,
						RelationGetRelid(rel), snapshot);
}

int64
hm_history_size(Relation rel, Snapshot snapshot)
{
	return size_of_rows(HM_HISTORY, RelationGetRelid(rel), snapshot) +
		   size_of_rows(HM_HISTORY_LOG, RelationGetRelid(rel), snapshot);
}

/* Merge each key for which the delta matters, and visit the marks that result. */
static void
visit_pending(HmReader *reader, MemoryContext per_key, HmMarksVisitor visit, void *arg)
{
	HmCursor *cursor = hm_cursor_begin(
		reader, &(HmCursorOptions){.bottom = HM_BOTTOM_BENEATH, .may_overflow = true});
	HmKeyReader keys;
	HmGroup *group;

	hm_key_reader_begin(&keys, reader, true);
	while ((group = hm_cursor_next(cursor)) != NULL)
	{
		MemoryContext caller;
		HmKeyState state;

		/* A round under way can leave a key with nothing but its state in the bottom. */
		if (!hm_group_matters(group) ||
			(group->nentries == 1 && group->entries[0].stored_at == HM_INSTANT_OF_STATES))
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

/* Visit a block's marks, but for those of keys that the delta has anything on. */
static void
visit_block(HmReader *reader, HmColumnBlock *block, MemoryContext per_key, HmMarksVisitor visit,
			void *arg)
{
	const HmColumn *marks = hm_column(block, HM_COLUMN_MARKS);

	for (int row = 0; row < block->nrows; row++)
	{
		Datum key[INDEX_MAX_KEYS];
		MemoryContext caller;
		HmGroup group;

		if (marks->isnull[row])
			continue;
		caller = MemoryContextSwitchTo(per_key);
		hm_columns_key(block, row, key);
		hm_reader_lookup_to_merge(reader, key, &group);
		if (group.nentries == 1 && group.entries[0].stored_at == HM_INSTANT_OF_STATES)
			visit(reader->table, key, hm_state_marks(&group.records[0]), arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
	}
}

static void
visit_bottom(HmReader *reader, MemoryContext per_key, HmMarksVisitor visit, void *arg)
{
	HmBottomScan *scan = hm_bottom_scan_begin(reader->table, reader->manifest, NULL, NULL, false);
	HmStretch stretch;

	while (scan->run != NULL)
	{
		if (!scan->run->has_marks)
			hm_bottom_scan_pass_run(scan);
		else if (hm_bottom_scan_take(scan, NULL, &stretch))
			visit_block(reader, stretch.block, per_key, visit, arg);
	}
	MemoryContextDelete(scan->per_block);
}

/*
 * Each key is visited once: first the stored marks of the keys that the delta does not affect, in
 * the side table and in the bottom runs, and then the merged marks of those that it does.
 */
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
		visit_bottom(&reader, per_key, visit, arg);
		visit_pending(&reader, per_key, visit, arg);
		hm_reader_close(&reader);
	}
	MemoryContextDelete(per_key);
}
