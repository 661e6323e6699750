/*
 * added_columns.c
 *	  Saving the values of added columns.
 *
 * The row has the store's id as its instant, and a tuple of the values as its payload.  Every
 * snapshot reads the rewritten table, and so the latest such row.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "storage/added_columns.h"
#include "storage/delta_row.h"
#include "storage/payload.h"

static void
scan_saved(HmSideScan *scan, const HmStore *store, Snapshot snapshot)
{
	hm_scan_upkeep(scan, store->relid, snapshot, HM_ADDED_COLUMNS_TAG, HM_ADDED_COLUMNS_TAG);
}

/* The rewrite invalidates the table, and with it the store that caches the row. */
static const HmAddedColumns *
read_saved(const HmStore *store)
{
	HmAddedColumns *saved = store->added_columns;
	HmPayloadReader reader;
	HmSideScan scan;

	if (saved->is_read)
		return saved;
	scan_saved(&scan, store, SnapshotSelf);
	if (hm_side_next(&scan) && hm_delta_column(&scan, DELTA_INSTANT) == store->id &&
		hm_payload_try_open(&reader, hm_side_payload(&scan), store, 0))
	{
		HeapTupleData values;
		MemoryContext caller;

		hm_payload_get_tuple(&reader, &values);
		caller = MemoryContextSwitchTo(GetMemoryChunkContext(saved));
		saved->values = heap_copytuple(&values);
		saved->saved_by = hm_delta_column(&scan, DELTA_XID);
		MemoryContextSwitchTo(caller);
		pfree(reader.data);
	}
	hm_side_end(&scan);
	saved->is_read = true;
	return saved;
}

Datum
hm_added_column_value(const HmStore *store, AttrNumber attnum, bool *isnull)
{
	HeapTuple values = read_saved(store)->values;

	Assert(attnum > 0);
	return values != NULL ? heap_getattr(values, attnum, store->key->desc, isnull)
						  : getmissingattr(store->key->desc, attnum, isnull);
}

void
hm_save_added_columns(const HmStore *store)
{
	TupleDesc desc = store->key->desc;
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *isnull = palloc(desc->natts * sizeof(bool));
	StringInfoData payload;
	HmSideScan scan;

	for (AttrNumber attnum = 1; attnum <= desc->natts; attnum++)
	{
		values[attnum - 1] = hm_added_column_value(store, attnum, &isnull[attnum - 1]);
		isnull[attnum - 1] |= TupleDescAttr(desc, attnum - 1)->attisdropped;
	}
	initStringInfo(&payload);
	hm_payload_start(&payload);
	hm_payload_put_tuple(&payload, heap_form_tuple(desc, values, isnull), 0);

	scan_saved(&scan, store, SnapshotSelf);
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
	hm_delta_insert(&(HmDeltaRow){hm_upkeep_id(store->relid), HM_ADDED_COLUMNS_TAG, store->id,
								  .payload = hm_payload_finish(&payload, store, 0)},
					GetCurrentCommandId(true));
}

void
hm_check_added_columns(const HmStore *store, int natts, Snapshot snapshot)
{
	const HmAddedColumns *saved;
	bool is_forgotten = false;
	HmSideScan scan;

	if (likely(natts >= store->key->desc->natts) || !IsMVCCSnapshot(snapshot))
		return;
	saved = read_saved(store);
	if (saved->values == NULL)
		return;
	while (!is_forgotten && natts < HeapTupleHeaderGetNatts(saved->values->t_data))
		is_forgotten = !heap_attisnull(saved->values, ++natts, NULL);
	if (!is_forgotten)
		return;
	scan_saved(&scan, store, snapshot);
	if (!hm_side_next(&scan) || hm_delta_column(&scan, DELTA_XID) != saved->saved_by)
		hm_report_changed_definition(store->relid);
	hm_side_end(&scan);
}
